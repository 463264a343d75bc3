"""A method of your own: try the usual first team, then have the meta-model write a rival, and keep the better."""

from pydantic import BaseModel

from inherit_mas.methods import Candidate, ModelFailure, Prompt, Proposal, TaskContext, best, good_enough

RIVAL = Prompt("rival", "Asks for another approach.", "Write an instruction that avoids this fault: {fault}")


class Approach(BaseModel):
    instruction: str


async def solve(context: TaskContext) -> Candidate:
    await context.evaluate(await context.first_proposal())
    while context.has_room:
        leader = best(context.candidates)
        if good_enough(leader, context.settings.stop_at):
            break
        fault = leader.judgement.defect or "a poor result"
        try:
            approach = await context.ask(RIVAL(fault=fault), context.task.text, Approach)
        except ModelFailure as failure:
            await context.evaluate(Proposal("rival", None, leader, error=str(failure)))
            continue
        alone = context.single_agent
        rival = alone.with_nodes([alone.output.but(instruction=approach.instruction)])
        await context.evaluate(Proposal("rival", rival, leader, rationale=fault))
    return best(context.candidates)
