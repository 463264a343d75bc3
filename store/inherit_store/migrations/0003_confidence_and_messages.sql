ALTER TABLE _private.candidate ADD COLUMN confidence DOUBLE;
ALTER TABLE _private.candidate ADD COLUMN signals VARCHAR;
ALTER TABLE _private.candidate ADD COLUMN at_fault VARCHAR;
ALTER TABLE _private.candidate ADD COLUMN reason VARCHAR;
ALTER TABLE _private.candidate ADD COLUMN abstained BOOLEAN;
ALTER TABLE _private.evaluation ADD COLUMN fields VARCHAR;

-- Earlier formats kept the node at fault only in the judge's last reply, which may have text around its JSON.
-- The judge has to name a node even where it finds no defect, and then that node is not at fault.
UPDATE _private.candidate SET at_fault = blamed.node_id
FROM (
    SELECT candidate_id,
           regexp_extract_all(arg_max(v.body, c.step)::JSON ->> 'content', '"at_fault"\s*:\s*"([^"]*)"', 1)[-1] AS node_id
    FROM _private.call c JOIN _private.value v ON v.id = c.reply
    WHERE c.role = 'judge' AND c.error IS NULL AND json_valid(v.body) GROUP BY candidate_id
) AS blamed
WHERE candidate.id = blamed.candidate_id AND score IS NOT NULL
  AND list_contains(json_extract_string(nodes, '$[*].node_id'), blamed.node_id)
  AND NOT regexp_full_match(coalesce(defect, ''), '(?i)\W*(none|nothing|n/?a|no (defects?|faults?)( (was |were )?found)?)\W*');
