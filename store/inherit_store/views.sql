-- The public views. They are made anew after any migration, so a change here needs a new migration file.

CREATE OR REPLACE VIEW runs AS
SELECT id AS run_id, environment, method, status, settings::JSON AS settings, started_at, finished_at,
       message, kills
FROM _private.run WHERE status NOT IN ('starting', 'merging');

CREATE OR REPLACE VIEW candidates AS
SELECT c.run_id, c.task_id, c.id AS candidate_id, c.parent_id, c.round, c.origin, c.status,
       c.edit::JSON AS edit, c.dropped::JSON AS dropped, c.rationale, c.workflow::JSON AS workflow,
       c.output::JSON AS output, c.valid, c.findings::JSON AS findings, c.changes, c.score, c.critique,
       c.defect, c.error, coalesce(t.candidate_id = c.id, false) AS selected, c.metrics::JSON AS metrics,
       c.confidence, c.signals::JSON AS signals, c.at_fault, c.reason, coalesce(c.abstained, false) AS abstained
FROM _private.candidate c
LEFT JOIN _private.task t ON t.run_id = c.run_id AND t.task_id = c.task_id;

CREATE OR REPLACE VIEW results AS
WITH scored AS (
    SELECT run_id, task_id,
           arg_min(metrics, round) AS first_metrics,
           arg_max(metrics, round) AS last_metrics,
           -- An environment lists its headline metric first.
           arg_max(metrics, ((metrics::JSON -> '$.*')[1]::DOUBLE, -round)) AS best_metrics
    FROM _private.candidate WHERE metrics IS NOT NULL GROUP BY ALL
)
SELECT t.run_id, t.task_id, t.position, t.text AS task, t.status, t.candidate_id, c.output::JSON AS output,
       c.score, t.metrics::JSON AS metrics, s.first_metrics::JSON AS first_metrics,
       s.last_metrics::JSON AS last_metrics, s.best_metrics::JSON AS best_metrics, t.error,
       t.gold::JSON AS gold, c.confidence, coalesce(c.abstained, false) AS abstained
FROM _private.task t
LEFT JOIN _private.candidate c ON c.run_id = t.run_id AND c.id = t.candidate_id
LEFT JOIN scored s ON s.run_id = t.run_id AND s.task_id = t.task_id
-- The rows that `optimize` learns from are no results. They are in `evaluations`.
WHERE t.status NOT IN ('train', 'val');

CREATE OR REPLACE VIEW lineage AS
WITH RECURSIVE descent(ancestor_id, candidate_id, depth) AS (
    SELECT parent_id, id, 1 FROM _private.candidate WHERE parent_id IS NOT NULL
    UNION ALL
    SELECT d.ancestor_id, c.id, d.depth + 1
    FROM descent d JOIN _private.candidate c ON c.parent_id = d.candidate_id
)
SELECT * FROM descent;

CREATE OR REPLACE VIEW node_runs AS
SELECT n.run_id, n.task_id, n.candidate_id, n.node_id, n.position, n.role, n.inherited, n.verdict,
       v.body::JSON ->> '$' AS output, n.error, coalesce(n.kind, 'agent') AS kind,
       CASE WHEN n.skipped THEN 'skipped' WHEN n.error IS NOT NULL THEN 'failed' ELSE 'completed' END AS status
FROM (
    SELECT run_id, task_id, id AS candidate_id, unnest(from_json(nodes, '[{
        "node_id": "VARCHAR", "position": "INTEGER", "role": "VARCHAR", "inherited": "BOOLEAN",
        "verdict": "VARCHAR", "output": "VARCHAR", "error": "VARCHAR", "kind": "VARCHAR",
        "skipped": "BOOLEAN"}]'), recursive := true)
    FROM _private.candidate
) n
LEFT JOIN _private.value v ON v.id = n.output;

CREATE OR REPLACE VIEW calls AS
SELECT id AS call_id, run_id, task_id, candidate_id, node_id, role, step, name AS model, request_hash,
       source_call_id IS NOT NULL AS inherited, source_call_id, source_run_id, prompt_tokens,
       completion_tokens, cached_tokens, reasoning_tokens, estimated, cost_usd, error, seconds, created_at
FROM _private.call WHERE role <> 'tool';

CREATE OR REPLACE VIEW messages AS
-- A prompt is a chain of turns, which is followed back from its last. The reply is one step past that.
WITH RECURSIVE said(call_id, steps_back, message, previous) AS (
    SELECT id, 0, reply, last_turn FROM _private.call WHERE role <> 'tool'
    UNION ALL
    SELECT s.call_id, s.steps_back + 1, t.message, t.previous FROM said s JOIN _private.turn t ON t.id = s.previous
), numbered AS (
    SELECT call_id, max(steps_back) OVER (PARTITION BY call_id) - steps_back AS position, message FROM said
)
SELECT call_id, position, coalesce(v.body::JSON ->> 'role', 'assistant') AS role,
       concat_ws(chr(10), nullif(v.body::JSON ->> 'content', ''), list_aggregate([
           concat(tool ->> 'name', '(', tool ->> 'arguments', ')')
           FOR tool IN json_extract(v.body, '$.tool_calls[*].function')
       ], 'string_agg', chr(10))) AS content
FROM numbered JOIN _private.value v ON v.id = numbered.message;

CREATE OR REPLACE VIEW tool_calls AS
SELECT c.id AS call_id, c.run_id, c.task_id, c.candidate_id, c.node_id, c.step, c.name AS tool,
       s.body::JSON -> 'arguments' AS arguments, r.body::JSON ->> '$' AS result,
       c.source_call_id IS NOT NULL AS inherited, c.source_call_id, c.error
FROM _private.call c
JOIN _private.value s ON s.id = c.setup
JOIN _private.value r ON r.id = c.reply
WHERE c.role = 'tool';

CREATE OR REPLACE VIEW savings AS
WITH requests AS (
    SELECT run_id, role, request_hash, inherited, inherited AND source_run_id <> run_id AS earlier,
           sum({TOKENS}) AS tokens, max({TOKENS}) AS once,
           sum(cost_usd) AS usd, bool_or(cost_usd IS NULL) AS unpriced
    FROM calls GROUP BY ALL
)
SELECT run_id, role,
       sum(if(inherited, 0, tokens))::BIGINT AS spent_tokens,
       sum(if(inherited AND NOT earlier, tokens, 0))::BIGINT AS inherited_within_run,
       sum(if(earlier, tokens, 0))::BIGINT AS inherited_from_earlier_runs,
       -- What the run would have spent on an empty store: each request from an earlier run, once.
       sum(CASE WHEN earlier THEN once WHEN inherited THEN 0 ELSE tokens END)::BIGINT AS cold_tokens,
       if(bool_or(unpriced AND NOT inherited), NULL, sum(if(inherited, 0, usd))) AS spent_usd,
       if(bool_or(unpriced AND inherited), NULL, sum(if(inherited, usd, 0))) AS saved_usd
FROM requests GROUP BY ALL;

CREATE OR REPLACE VIEW actions AS
SELECT run_id, task_id, candidate_id, position, tool, arguments::JSON AS arguments, status, result, updated_at
FROM _private.action;

CREATE OR REPLACE VIEW teams AS
SELECT run_id, id AS team_id, parent_id, round, edit::JSON AS edit, workflow::JSON AS workflow, status, val_metric,
       tokens_per_task, selected, usd_per_task, origin, dropped::JSON AS dropped, rationale, error
FROM _private.team;

CREATE OR REPLACE VIEW evaluations AS
SELECT e.run_id, e.team_id, c.task_id, e.split, c.output::JSON AS output, e.metric, e.feedback,
       e.id AS candidate_id, t.text AS task, t.gold::JSON AS gold, c.confidence,
       coalesce(c.abstained, false) AS abstained, e.fields::JSON AS fields
FROM _private.evaluation e
JOIN _private.candidate c ON c.id = e.id
JOIN _private.task t ON t.run_id = c.run_id AND t.task_id = c.task_id;
