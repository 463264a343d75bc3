"""The edits that the meta-model may choose from."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from pydantic import BaseModel

from inherit_mas.core.schemas import Schema, choice, record, some_of, string
from inherit_mas.core.workflow.edits import Edit, edit_problem
from inherit_mas.core.workflow.graph import MAX_EXAMPLES, Examples, Grammar, Workflow

KEEP, STOP = "keep", "stop"
FIRST_EXAMPLES = 6
_TO_BE_WRITTEN = "\0"


class Decision(BaseModel):
    """The meta-model's reply to a menu."""

    reason: str = ""
    edit: str
    tool: str | None = None
    tools: list[str] | None = None
    role: str | None = None
    instruction: str | None = None


@dataclass(frozen=True)
class Menu:
    """The edits that the meta-model may choose from, by short labels.

    Each is valid and leads to a workflow that has not run yet.

    The model fills in tools, a role or an instruction beside the label, so that the menu grows with the
    nodes plus the tools and not with their product.
    """

    workflow: Workflow
    grammar: Grammar
    already_run: Collection[Hashable]
    may_stop: bool = False
    only_rewrites: bool = False
    offers_examples: bool = False
    offers_follow: bool = False
    offers_direct: bool = False
    """Whether the last node may be told to answer without reasoning."""
    models: Sequence[str] = ()
    """The models that a node may be moved to, the run's own first."""

    @cached_property
    def entries(self) -> dict[str, Edit | None]:
        # The workflow is new only if a drop has just changed it; then no further edit is needed.
        entries: dict[str, Edit | None] = {} if self.workflow.shape() in self.already_run else {KEEP: None}
        for label, edit in (*self._possible(), *self._possible_on_a_data_set()):
            if label not in entries and (edit.op == "rewrite" or not self.only_rewrites) and not self._problem(edit):
                entries[label] = edit
        return entries

    @property
    def schema(self) -> Schema:
        """The schema of a `Decision`. Only it lists the labels. A field that the chosen edit lacks is ignored."""
        grammar = self.grammar
        tools = [*grammar.tools, *(write for write in grammar.writes if "allow" in self.entries)]
        return record(
            reason=string(80),
            edit=choice([*self.entries, *[STOP] * self.may_stop]),
            **({"tool": choice(tools)} if len(grammar.tools) + len(grammar.writes) > 1 and tools else {}),
            role=choice(role.name for role in grammar.roles),
            **({"tools": some_of(grammar.tools)} if grammar.tools else {}),
            instruction=string(100),
        )

    def read(self, chosen: Decision) -> Edit | None:
        """The edit that was decided on. Raises ValueError if there is no such edit."""
        label, instruction = chosen.edit.strip(), (chosen.instruction or "").strip()
        if any(label == f"rewrite {node.id}" and instruction == node.instruction for node in self.workflow.nodes):
            instruction = f"{instruction} {chosen.reason}"  # a weak editor copies the old one, and says the cure here
        details = {"tool": chosen.tool or "", "role": chosen.role or "", "instruction": instruction}
        return self.choose(label, tools=chosen.tools, **details)

    def choose(
        self, label: str, *, tool: str = "", tools: Sequence[str] | None = None, role: str = "", instruction: str = ""
    ) -> Edit | None:
        """The edit that a label and its details stand for. Raises ValueError if there is none."""
        if label not in self.entries:
            raise ValueError(f"edit: {label!r} is not on the menu: {', '.join(self.entries)}")
        edit = self.entries[label]
        if edit is None:
            return None
        if edit.tool:
            is_only_one = len(self.grammar.tools) + len(self.grammar.writes) == 1
            touched, edit = edit.node, self._toggle(edit.node, edit.tool if is_only_one else tool)
            instruction = instruction if edit.node == touched else ""  # it was meant for another node
        elif edit.role:
            if role not in (roles := [known.name for known in self.grammar.roles]):
                raise ValueError(f"role: {role!r} is not one of {', '.join(roles)}")
            edit = edit.model_copy(
                update={"role": role, "tools": tools if tools is None else tuple(dict.fromkeys(tools))}
            )
        if edit.op != "remove_node":
            edit = edit.model_copy(update={"instruction": instruction.strip()})
        if problem := self._problem(edit):
            raise ValueError(f"cannot {edit}: {problem}")
        return edit

    def _problem(self, edit: Edit) -> str | None:
        if problem := edit_problem(edit, self.workflow, self.grammar):
            return problem
        if edit.instruction == _TO_BE_WRITTEN:
            return None
        repeats = edit.apply(self.workflow, self.grammar).shape() in self.already_run
        return "that workflow has been run already" if repeats else None

    def _toggle(self, node: str, tool: str) -> Edit:
        if tool in self.grammar.writes:
            return Edit(op="allow_write", node=self.workflow.output.id, tool=tool)
        held = tool in self.workflow.node(node).tools
        return Edit(op="revoke_tool" if held else "grant_tool", node=node, tool=tool)

    def _possible(self) -> Iterator[tuple[str, Edit]]:
        role = self.grammar.roles[0].name
        for position, node in enumerate(agents := self.workflow.agents):
            name = node.id
            yield f"rewrite {name}", Edit(op="rewrite", node=name, instruction=_TO_BE_WRITTEN)
            for tool in self.grammar.tools:
                yield f"toggle {name}", self._toggle(name, tool)
            add = Edit(op="add_node", node=name, role=role, instruction=_TO_BE_WRITTEN)
            yield f"feed {name}", add
            for source in (earlier.id for earlier in agents[:position]):
                if source in node.inputs:
                    yield f"insert {source} {name}", add.model_copy(update={"source": source})
                    yield f"first {source} {name}", Edit(op="reorder", node=name, source=source)
                if node is not self.workflow.output:  # which sees every report, linked or not
                    word, op = ("unlink", "remove_edge") if source in node.inputs else ("link", "add_edge")
                    yield f"{word} {source} {name}", Edit.model_validate({"op": op, "node": name, "source": source})
            yield f"remove {name}", Edit(op="remove_node", node=name)
        for write in self.grammar.writes:
            yield "allow", self._toggle(self.workflow.output.id, write)

    def _possible_on_a_data_set(self) -> Iterator[tuple[str, Edit]]:
        for node in self.workflow.agents:
            for pick in ("nearest", "fixed") if self.offers_examples else ():
                count = 2 * node.examples.count if node.examples and node.examples.pick == pick else FIRST_EXAMPLES
                examples = Examples.model_validate({"pick": pick, "count": min(count, MAX_EXAMPLES)})
                yield f"{pick} {node.id}", Edit(op="give_examples", node=node.id, examples=examples)
            for name in self.models:
                own = "" if name == self.models[0] else name
                yield f"move {node.id} {name}", Edit(op="move_model", node=node.id, model=own)
        if self.offers_follow:
            yield "follow", Edit(op="follow", node=self.workflow.output.id)
        if self.offers_direct:
            yield "direct", Edit(op="skip_reasoning", node=self.workflow.output.id)
