-- What did each run save?
SELECT run_id, sum(spent_tokens) AS spent, sum(inherited_within_run) AS within_run,
       sum(inherited_from_earlier_runs) AS from_earlier_runs
FROM savings GROUP BY run_id ORDER BY spent DESC

-- What did the latest run answer?
SELECT task_id, output, score AS judge_score, metrics
FROM results WHERE run_id = (SELECT arg_max(run_id, started_at) FROM runs) ORDER BY position

-- Does confidence rise by round?
SELECT round, count(*) AS candidates, round(avg(confidence), 2) AS mean_confidence, count_if(selected) AS winners
FROM candidates GROUP BY round ORDER BY round

-- Which kinds of edit help?
SELECT c.edit ->> 'op' AS edit, count(*) AS tried, count_if(c.selected) AS winners,
       round(avg((c.metrics -> '$.*')[1]::DOUBLE - (p.metrics -> '$.*')[1]::DOUBLE), 2) AS mean_gain
FROM candidates c JOIN candidates p ON p.candidate_id = c.parent_id
WHERE c.edit IS NOT NULL GROUP BY ALL ORDER BY mean_gain DESC

-- How did each winner come about?
SELECT w.task_id, l.depth, a.origin, a.edit ->> 'op' AS edit, a.confidence, a.score, a.reason
FROM candidates w JOIN lineage l USING (candidate_id) JOIN candidates a ON a.candidate_id = l.ancestor_id
WHERE w.selected ORDER BY w.run_id, w.task_id, l.depth DESC LIMIT 100

-- Which roles earn their place?
SELECT role, count(*) AS runs, count_if(verdict <> 'useful') AS unwanted, count_if(inherited) AS inherited
FROM node_runs GROUP BY role ORDER BY runs DESC

-- Where is the judge sure but wrong?
SELECT run_id, task_id, candidate_id, score AS judge_score, json_keys(metrics)[1] AS main_metric, output, critique
FROM candidates WHERE score >= 90 AND (metrics -> '$.*')[1]::DOUBLE = 0 LIMIT 100

-- Which tasks cost the most?
SELECT run_id, task_id, sum(prompt_tokens + completion_tokens) AS tokens, sum(cost_usd) AS usd
FROM calls WHERE NOT inherited GROUP BY ALL ORDER BY tokens DESC LIMIT 10

-- Which paid calls were inherited most?
SELECT paid.call_id, paid.run_id, paid.role, paid.node_id, count(*) AS heirs,
       sum(heir.prompt_tokens + heir.completion_tokens) AS tokens_saved
FROM calls heir JOIN calls paid ON paid.call_id = heir.source_call_id
GROUP BY ALL ORDER BY tokens_saved DESC LIMIT 10

-- Which tools are called, and how often do they fail?
SELECT tool, count(*) AS calls, count_if(inherited) AS inherited, count(error) AS failed
FROM tool_calls GROUP BY tool ORDER BY calls DESC
