"""Control flow and tensor lists."""

from collections.abc import Iterable

from dotms._ir.dims import Undetermined
from dotms._ir.facts import ListFact
from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor
from dotms._ir.values import TensorList
from dotms._tools.lint.rule import ANY_NODE, BOTH, FROM_2_0, ONLY_2_0, READ, SEEN, Family
from dotms._tools.lint.site import Site, Wiring

family = Family("Control flow and lists")


def _list(s: Site) -> TensorList:
    if not isinstance(fact := s.any_fact(s.tensor(0)), ListFact) or fact.value is None:
        raise Undetermined
    return fact.value


def _setters(s: Site) -> list[Node]:
    """The nodes that write to this node's list, in any subgraph that it is passed to."""
    reached, pending = set[Tensor](), list(s.node.outputs)
    while pending:
        if (tensor := pending.pop()) not in reached:
            reached.add(tensor)
            pending += s.wiring.parameters.get(tensor, ())
    readers = (node for tensor in reached for node in s.wiring.readers.get(tensor, ()))
    return [node for node in readers if node.op.name == "TensorListSetItem"]


@family.refuses("Select", "Refuses tensor lists", "Passes them on", "Use Switch", FROM_2_0)
def select_list(s: Site) -> object:
    return any(tensor.is_list for tensor in s.node.inputs)


@family.differs(
    "Select",
    "Infers shapes from the true side, and does not check the false side's",
    "Gives the chosen side's shapes; element-wise, checks all three",
    "Give both sides one shape, or use Switch",
    evidence=BOTH,
)
def select_shapes(s: Site) -> object:
    count = len(s.node.outputs)
    return any(s.input(1 + i).sizes != s.input(1 + count + i).sizes for i in range(count))


family.note(
    "SwitchLayer",
    "Reads only the index's low byte, so 257 picks closure 1",
    "An index out of range is an error",
    FROM_2_0,
    SEEN,
)


@family.refuses(
    "Call SwitchLayer",
    "Refuses or miscomputes SwitchLayer and non-tail calls in loops and in recursion",
    "Runs them, up to 10,000 deep",
    "Inline the subgraph",
    ONLY_2_0,
)
def inner_call(s: Site) -> object:
    return s.wiring.is_in_loop(s.subgraph) and (s.op == "SwitchLayer" or not s["is_tail_call"])


@family.refuses(
    "Call", "Refuses a non-tail call in a model without a Switch", "Runs it", "Inline the subgraph", ONLY_2_0
)
def call_without_switch(s: Site) -> object:
    return not s["is_tail_call"] and not s.wiring.operators & {"Switch", "SwitchLayer"}


@family.refuses(
    "PartialFusion",
    "Refuses the Switch, Merge and Partial form of releases 1.1 and 1.2",
    "Rewrites it into calls",
    "Run `dotms upgrade`",
    evidence=READ,
)
def dataflow_form(s: Site) -> object:
    return "Call" not in s.wiring.operators


@family.refuses(
    "ReduceFusion",
    "In a loop's condition, takes the input's rank for 1, and so fails on other axes than 0 or -1",
    "Runs",
    "Flatten first, or reduce in the loop's body",
    ONLY_2_0,
)
def reduce_in_loop(s: Site) -> object:
    wiring = s.wiring
    if not wiring.is_in_loop(s.subgraph) or len(wiring.callees(s.subgraph)) < 2 or len(wiring.callers[s.subgraph]) < 2:
        return False
    return s.tensor(1).is_constant and s.ints(1) not in ((), (0,), (-1,))


@family.differs(
    "SliceFusion",
    "Is wrong in a loop that rebuilds a tensor from slices of changing size, as TensorFlow Lite's lists do",
    "Runs",
    "Unroll the loop, or convert from TensorFlow, which keeps the lists",
    ONLY_2_0,
)
def slices_in_loop(s: Site) -> object:
    is_joined = any(node.op.name == "Concat" for node in s.readers)
    return is_joined and s.wiring.is_in_loop(s.subgraph) and not s.tensor(2).is_constant and not s.y.is_static


def _follows_parameters(wiring: Wiring, tensors: Iterable[Tensor]) -> bool:
    """Whether they depend on the values, and not only the shapes, that their subgraph is called with."""
    seen, pending = set[Tensor](), list(tensors)
    while pending:
        if (tensor := pending.pop()) not in seen and not tensor.is_constant:
            seen.add(tensor)
            if (writer := wiring.writers.get(tensor)) is None:
                return True
            pending += () if writer.op.name == "Shape" else writer.inputs
    return False


@family.differs(
    "StridedSlice",
    "In a loop, keeps the bounds of the first trip",
    "Reads them on each trip",
    "Use Gather",
    ONLY_2_0,
)
def bounds_in_loop(s: Site) -> object:
    return s.wiring.is_in_loop(s.subgraph) and _follows_parameters(s.wiring, s.node.inputs[1:3])


family.note("Range", "In a loop, is wrong if its length changes between trips", "Runs", ONLY_2_0, SEEN)


@family.differs(
    "TensorListStack",
    "Gives uninitialised memory for slots that were never set",
    "They are zeros",
    "Start from TensorListFromTensor of zeros",
)
def unset_slots(s: Site) -> object:
    slots = _list(s)
    return sum(1 for _ in slots.items()) < slots.length


@family.refuses("TensorListStack", "Cannot stack an empty list", "Gives zero rows", "Keep one dummy slot")
def empty_list(s: Site) -> object:
    return s.y.shape[:1] == (0,)


@family.differs(
    "TensorListSetItem",
    "Is wrong when a branch inside a loop writes the list",
    "Runs",
    "Choose the value in the branch, and write it afterwards",
    ONLY_2_0,
)
def write_in_branch(s: Site) -> object:
    wiring, onward = s.wiring, s.wiring.callees(s.subgraph)
    if not wiring.is_in_loop(s.subgraph):
        return False
    siblings = {index for caller in wiring.callers[s.subgraph] for index in wiring.callees(caller)} - {s.subgraph}
    return any(wiring.callees(sibling) == onward for sibling in siblings)


family.note(
    "TensorListSetItem",
    "An index out of range aborts or grows the list; the input list can change",
    "An index outside 0 to the length is an error; the input is untouched",
)


@family.refuses(
    "TensorListReserve",
    "Takes the element shape -1 for rank 1, and can fail on elements of another rank",
    "It means any rank",
    "Give the element shape",
    ONLY_2_0,
)
def list_rank(s: Site) -> object:
    return s.x.rank == 0 and any(s.at(node).input(2).rank > 1 for node in _setters(s))


@family.refuses(
    ANY_NODE,
    "Refuses a list with no header, as the converter writes for lists of scalars",
    "Runs",
    "Give the elements shape `[1]`",
    ONLY_2_0,
)
def list_header(s: Site) -> object:
    return any(tensor.is_list and not len(tensor.stored.get("data", ())) for tensor in s.node.outputs)
