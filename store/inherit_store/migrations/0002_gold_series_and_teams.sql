ALTER TABLE _private.task ADD COLUMN gold VARCHAR;

ALTER TABLE _private.action ADD COLUMN series INTEGER;

CREATE TABLE _private.team (
    id VARCHAR PRIMARY KEY,
    run_id VARCHAR NOT NULL,
    parent_id VARCHAR,
    round INTEGER NOT NULL,
    origin VARCHAR NOT NULL,
    status VARCHAR NOT NULL,
    edit VARCHAR,
    dropped VARCHAR NOT NULL,
    rationale VARCHAR,
    workflow VARCHAR,
    error VARCHAR,
    val_metric DOUBLE,
    tokens_per_task DOUBLE,
    usd_per_task DOUBLE,
    selected BOOLEAN NOT NULL,
    file VARCHAR
);

CREATE TABLE _private.evaluation (
    id VARCHAR PRIMARY KEY,
    run_id VARCHAR NOT NULL,
    team_id VARCHAR NOT NULL,
    split VARCHAR NOT NULL,
    metric DOUBLE NOT NULL,
    feedback VARCHAR
);

CREATE TABLE _private.preference (
    id VARCHAR PRIMARY KEY,
    run_id VARCHAR NOT NULL,
    request_hash VARCHAR NOT NULL,
    call_id VARCHAR NOT NULL
);

-- Format 1 took any count that a provider reported, and adding up an absurd one overflows.
UPDATE _private.call SET estimated = true,
    prompt_tokens = least(greatest(prompt_tokens, 0), 1000000000),
    completion_tokens = least(greatest(completion_tokens, 0), 1000000000),
    cached_tokens = least(greatest(cached_tokens, 0), 1000000000),
    reasoning_tokens = least(greatest(reasoning_tokens, 0), 1000000000)
WHERE least(prompt_tokens, completion_tokens, cached_tokens, reasoning_tokens) < 0
   OR greatest(prompt_tokens, completion_tokens, cached_tokens, reasoning_tokens) > 1000000000;

-- Format 1 called a write failed if its result could not be read. These two errors most likely came after the write.
UPDATE _private.action SET status = 'started'
WHERE status = 'failed'
  AND (starts_with(result, 'Error: PydanticSerializationError') OR starts_with(result, 'Error: KeyError: ''result'''));
