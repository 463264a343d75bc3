CREATE SCHEMA _private;

CREATE TABLE _private.format (version INTEGER NOT NULL);
INSERT INTO _private.format VALUES (0);

-- Committed batches of rows that have not been sorted into their tables yet.
CREATE TABLE _private.inbox (batch VARCHAR NOT NULL);

CREATE TABLE _private.value (id VARCHAR PRIMARY KEY, body VARCHAR NOT NULL);

CREATE TABLE _private.turn (id VARCHAR PRIMARY KEY, previous VARCHAR, message VARCHAR NOT NULL);

CREATE TABLE _private.call (
    id VARCHAR PRIMARY KEY,
    run_id VARCHAR NOT NULL,
    task_id VARCHAR NOT NULL,
    candidate_id VARCHAR NOT NULL,
    node_id VARCHAR,
    role VARCHAR NOT NULL,
    step INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    request_hash VARCHAR NOT NULL,
    setup VARCHAR NOT NULL,
    last_turn VARCHAR,
    context VARCHAR NOT NULL,
    reply VARCHAR,
    error VARCHAR,
    source_call_id VARCHAR,
    source_run_id VARCHAR,
    prompt_tokens BIGINT NOT NULL,
    completion_tokens BIGINT NOT NULL,
    cached_tokens BIGINT NOT NULL,
    reasoning_tokens BIGINT NOT NULL,
    estimated BOOLEAN NOT NULL,
    cost_usd DOUBLE,
    seconds DOUBLE NOT NULL,
    created_at TIMESTAMP NOT NULL
);

CREATE TABLE _private.memo (id VARCHAR PRIMARY KEY, call_id VARCHAR NOT NULL);

CREATE TABLE _private.quirk (
    id VARCHAR PRIMARY KEY,
    model VARCHAR NOT NULL,
    endpoint VARCHAR NOT NULL,
    feature VARCHAR NOT NULL
);

CREATE TABLE _private.run (
    id VARCHAR PRIMARY KEY,
    environment VARCHAR NOT NULL,
    method VARCHAR NOT NULL,
    status VARCHAR NOT NULL,
    settings VARCHAR NOT NULL,
    message VARCHAR,
    kills INTEGER NOT NULL,
    started_at TIMESTAMP NOT NULL,
    finished_at TIMESTAMP
);

CREATE TABLE _private.task (
    id VARCHAR PRIMARY KEY,
    run_id VARCHAR NOT NULL,
    task_id VARCHAR NOT NULL,
    position INTEGER NOT NULL,
    text VARCHAR NOT NULL,
    status VARCHAR NOT NULL,
    candidate_id VARCHAR,
    error VARCHAR,
    metrics VARCHAR
);

CREATE TABLE _private.candidate (
    id VARCHAR PRIMARY KEY,
    run_id VARCHAR NOT NULL,
    task_id VARCHAR NOT NULL,
    parent_id VARCHAR,
    round INTEGER NOT NULL,
    origin VARCHAR NOT NULL,
    status VARCHAR NOT NULL,
    edit VARCHAR,
    dropped VARCHAR NOT NULL,
    rationale VARCHAR,
    workflow VARCHAR,
    nodes VARCHAR NOT NULL,
    output VARCHAR,
    valid BOOLEAN NOT NULL,
    findings VARCHAR NOT NULL,
    changes VARCHAR,
    score DOUBLE,
    critique VARCHAR,
    defect VARCHAR,
    error VARCHAR,
    metrics VARCHAR
);

CREATE TABLE _private.action (
    id VARCHAR PRIMARY KEY,
    run_id VARCHAR NOT NULL,
    task_id VARCHAR NOT NULL,
    candidate_id VARCHAR NOT NULL,
    position INTEGER NOT NULL,
    tool VARCHAR NOT NULL,
    arguments VARCHAR NOT NULL,
    status VARCHAR NOT NULL,
    result VARCHAR,
    updated_at TIMESTAMP NOT NULL
);
