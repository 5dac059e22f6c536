"""Writes the events of a training scenario as lines of plain PyTorch or JAX.

training.py runs those lines, and reproducer.py makes a failure's script of them, so that script is
the very code that failed. harness/run/training.hpp describes the events.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from textwrap import indent
from typing import Any

from .arrays import TYPE_NAMES
from .team import Code

GROUP_OF_ONE = [
    'os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")',
    "store = torch.distributed.HashStore()",
    "torch.distributed.init_process_group(store=store, rank=0, world_size=1)",
]
DTYPES = TYPE_NAMES | {"fp64": "float64"}
LAYOUTS = {
    "transposed": ".T.contiguous().T",
    "sliced": ".repeat_interleave(2, -1)[..., ::2]",
    "channels_last": ".contiguous(memory_format=torch.channels_last)",
}


def listed(ids: list[int]) -> str:
    for step in (1, -1):
        if len(ids) > 4 and ids == list(range(ids[0], ids[-1] + step, step)):
            return repr(range(ids[0], ids[-1] + step, step))
    return str(ids)


def parameters(ids: list[int]) -> str:
    if len(ids) > 4:
        return f"[p[i] for i in {listed(ids)}]"
    return f"[{', '.join(f'p[{i}]' for i in ids)}]"


def is_flat_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, float) for item in value)


def keywords(arguments: dict[str, Any]) -> list[str]:
    """JSON has no tuples, which is what optimizers take their betas as."""
    values = {k: tuple(v) if is_flat_list(v) else v for k, v in arguments.items()}
    return [f"{name}={value!r}" for name, value in values.items()]


def block(head: str, lines: list[str]) -> list[str]:
    return [head, *(indent(line, "    ") for line in lines)]


def mesh_of(device: str, sizes: dict[str, int]) -> str:
    arguments = f'"{device.split(":")[0]}", {(*sizes.values(),)}, mesh_dim_names={(*sizes,)}'
    return f"mesh = torch.distributed.device_mesh.init_device_mesh({arguments})"


def with_value(name: str, value: int, line: str) -> str:
    """Quoted text, as of an argument, stays as it is."""
    return re.sub(rf"('[^']*')|(?<![\w.]){name}(?![\w=.(])", lambda m: m[1] or str(value), line)


def for_tensors(ids: list[int], lines: list[str]) -> list[str]:
    """The lines for each id `i`."""
    if len(ids) > 1:
        return block(f"for i in {listed(ids)}:", lines)
    return [with_value("i", i, line) for i in ids for line in lines]


def for_steps(first: int, last: int, lines: list[str]) -> list[str]:
    """The lines for each step `t`."""
    if first == last:
        return [with_value("t", first, line) for line in lines]
    return block(f"for t in range({first}, {last + 1}):", lines)


@dataclass
class Habits:
    """How a class wants to be called."""

    arguments: dict[str, Any] = field(default_factory=dict)  # that every constructor is given
    marks_muon: bool = False  # its groups need use_muon=True
    needs_closure: bool = False
    needs_process_group: bool = False
    has_modes: bool = False  # train() and eval()
    needs_dtensors: bool = False  # even in one process
    team_arguments: dict[str, Code] = field(default_factory=dict)  # that it needs even alone
    has_tensor_rate: bool = False  # which a scheduler fills
    takes_step: bool = False  # of a plain function
    group_settings: list[str] = field(default_factory=list)  # the keys of its groups


class Writer:
    """The lines that the libraries share. `p` holds the parameters by their ids."""

    imports = ""

    def __init__(
        self, habits: Habits, device: str, is_eager: bool, nudge: float, noise_seed: int
    ) -> None:
        self.habits = habits
        self.device = device
        self.is_eager = is_eager
        self.nudge = nudge
        self.noise_seed = noise_seed
        self.ids: list[int] = []
        self.callee = "Optimizer"
        self.fixed: dict[str, Any] = {}  # the arguments of --impl-arg, unless the callee has them
        self.is_plural = False  # it has a list of `optimizers`, and not one `opt`

    def call(self, words: list[str], arguments: dict[str, Any]) -> str:
        return f"{self.callee}({', '.join([*words, *keywords(self.fixed | arguments)])})"

    def array(self, values: str, dtype: str) -> str:
        raise NotImplementedError

    def tensors(self, tensors: list[dict[str, Any]]) -> list[str]:
        lines = []
        if "jax" in self.imports and tensors[0]["dtype"] == "fp64":
            lines.append('jax.config.update("jax_enable_x64", True)')
        for one in tensors:
            ids, shape, value = one["ids"], tuple(one["shape"]), one.get("value")
            values = f"np.full({shape}, {value})" if value else f"0.1 * draw({shape}, 0, i)"
            entry = f"i: {self.array(values, DTYPES[one['dtype']])}"
            entries = (
                f"{entry} for i in {listed(ids)}" if ids[1:] else with_value("i", ids[0], entry)
            )
            lines.append(f"p {'|=' if self.ids else '='} {{{entries}}}")
            self.ids += ids
        return lines

    def gradient(self, gradient: str) -> str:
        """`gradient` is a NumPy expression in the step `t`, the tensor's id `i` and its `shape`."""
        if self.nudge:
            gradient = f"({gradient}) * (1 + {self.nudge} * draw(shape, t, i, {self.noise_seed}))"
        return gradient.replace("shape", "p[i].shape")

    def value(self, tensor: int | str) -> str:
        """An expression for that parameter in NumPy."""
        return f"np.array(p[{tensor}], float)"

    def state_types(self) -> str:
        """An expression for the types of the state's arrays."""
        return "[]"


class TorchWriter(Writer):
    imports = "import copy\nimport io\nimport os\nimport random\nimport torch"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.owners: list[list[int]] = []  # the ids of each optimizer
        self.with_gradient: list[int] = []
        self.has_scaler = False
        self.team_arguments = self.habits.team_arguments
        self.has_modes, self.has_tensor_rate = self.habits.has_modes, self.habits.has_tensor_rate

    @property
    def first_optimizer(self) -> str:
        return "optimizers[0]" if self.is_plural else "opt"

    def array(self, values: str, dtype: str) -> str:
        device = "" if self.device == "cpu" else f', device="{self.device}"'
        tensor = f"torch.tensor({values}, dtype=torch.{dtype}{device})"
        return f"torch.nn.Parameter({self.placed(tensor)})"

    def placed(self, tensor: str) -> str:
        return tensor

    def opening(self) -> list[str]:
        mesh = [mesh_of(self.device, {"shards": 1})] if self.team_arguments else []
        return [f"torch.manual_seed({self.noise_seed})", *mesh]

    def tensors(self, tensors: list[dict[str, Any]]) -> list[str]:
        lines = [*self.opening(), *super().tensors(tensors)]
        for one in tensors:
            if layout := LAYOUTS.get(one.get("layout", "")):
                lines += for_tensors(one["ids"], [f"p[i].data = p[i].data{layout}"])
        return lines

    def group(self, ids: list[int], settings: dict[str, Any]) -> str:
        marks = {"use_muon": True} if self.habits.marks_muon else {}
        return f"dict({', '.join([f'params={parameters(ids)}', *keywords(marks | settings)])})"

    def constructed(self, groups: list[dict[str, Any]], arguments: dict[str, Any]) -> str:
        written = [self.group(group["ids"], group["settings"]) for group in groups]
        is_plain = len(groups) == 1 and not groups[0]["settings"] and not self.habits.marks_muon
        params = parameters(groups[0]["ids"]) if is_plain else f"[{', '.join(written)}]"
        return self.call([params], self.habits.arguments | self.team_arguments | arguments)

    def build(
        self,
        groups: list[dict[str, Any]],
        arguments: dict[str, Any],
        apart: bool = False,
        stock: str = "",
    ) -> list[str]:
        self.is_plural |= apart
        self.owners = [[i for group in groups for i in group["ids"]]]
        calls = [self.constructed(groups, arguments)]
        if stock:
            self.has_modes = self.has_tensor_rate = False
            calls = [f"{stock}({', '.join([parameters(self.owners[0]), *keywords(arguments)])})"]
        elif apart:
            self.owners = [group["ids"] for group in groups]
            calls = [
                self.constructed([group | {"settings": {}}], arguments | group["settings"])
                for group in groups
            ]
        built = ", ".join(calls)
        self.construction = f"optimizers = [{built}]" if self.is_plural else f"opt = {built}"
        return [self.construction, *self.switch("train")]

    def on_optimizers(self, call: str) -> list[str]:
        return [f"for opt in optimizers: opt.{call}" if self.is_plural else f"opt.{call}"]

    def switch(self, mode: str) -> list[str]:
        return self.on_optimizers(f"{mode}()") if self.has_modes else []

    def add_group(self, ids: list[int], settings: dict[str, Any]) -> list[str]:
        self.owners[0] += ids
        added = f"{self.first_optimizer}.add_param_group({self.group(ids, settings)})"
        return [added, *self.switch("train")]

    def set_rate(self, rate: float) -> list[str]:
        change = f".fill_({rate})" if self.has_tensor_rate else f" = {rate}"
        return [f'for group in opt.param_groups: group["lr"]{change}']

    def pause(self, reloads: bool) -> list[str]:
        reload = [
            "torch.save(opt.state_dict(), saved := io.BytesIO())",
            "p = copy.deepcopy(p)",
            self.construction,
            "opt.load_state_dict(torch.load(io.BytesIO(saved.getvalue()), weights_only=False))",
        ]
        return [*self.switch("eval"), *(reload if reloads else []), *self.switch("train")]

    def assign_gradient(self, gradient: str) -> str:
        return f"p[i].grad = torch.tensor({self.gradient(gradient)}).to(p[i])"

    def step(self, ids: list[int], closure: str = "") -> list[str]:
        """Of the optimizers that have one of these tensors."""
        busy = [k for k, own in enumerate(self.owners) if set(own) & set(ids)]
        if self.is_plural and len(ids) < len(self.ids):
            return [f"optimizers[{k}].step({closure})" for k in busy]
        return self.on_optimizers(f"step({closure})")

    def steps(
        self,
        first: int,
        last: int,
        ids: list[int],
        gradient: str,
        layout: str = "dense",
        scaler: str = "",
        overflows: bool = False,
        nudges_state: bool = False,
    ) -> list[str]:
        lines = for_tensors([i for i in self.with_gradient if i not in ids], ["p[i].grad = None"])
        self.with_gradient = ids
        each = [self.assign_gradient(gradient)]
        each += [f"p[i].grad = p[i].grad{LAYOUTS[layout]}"] if layout in LAYOUTS else []
        each += ["p[i].grad *= scaler.get_scale()"] if scaler else []
        body = for_tensors(ids, each)
        if scaler:
            lines += self.make_scaler()
            body += [f"p[{ids[0]}].grad[..., 0] = torch.inf"] if overflows else []
            body += ["scaler.unscale_(opt)"] if scaler == "unscaled" else []
            body += ["scaler.step(opt)", "scaler.update()"]
        elif self.habits.needs_closure:
            # Such a class looks at the loss, or at how the gradient follows the parameters.
            body = for_tensors(ids, [*each, "p[i].grad += p[i].detach()"])
            loss = f"sum(x.grad.square().sum() / 2 for x in {parameters(ids)})"
            body = block("def closure():", [*body, f"return {loss}"]) + self.step(ids, "closure")
        else:
            body += self.step(ids)
        if nudges_state and self.nudge:
            body.append("opt.state.update(nudged(opt.state))")
        return lines + for_steps(first, last, body)

    def make_scaler(self) -> list[str]:
        lines = [
            f'scaler = torch.amp.GradScaler("{self.device.split(":")[0]}", 1024.0)',
            f'scaler.scale(torch.ones((), device="{self.device}"))',
        ]
        had_scaler, self.has_scaler = self.has_scaler, True
        return [] if had_scaler else lines

    def value(self, tensor: int | str) -> str:
        return f"p[{tensor}].detach().cpu().double().numpy()"

    def state_types(self) -> str:
        leaves = (
            f"torch.utils._pytree.tree_leaves({self.first_optimizer}.state_dict().get('state'))"
        )
        kind = 'f"{type(x).__name__} of {x.dtype}"'
        return f"sorted({{{kind} for x in {leaves} if torch.is_tensor(x) and x.numel() > 1}})"


class OptaxWriter(Writer):
    imports = "import pickle\nimport jax\nimport optax"

    def array(self, values: str, dtype: str) -> str:
        return f'jax.numpy.array({values}, "{dtype}")'

    def build(self, groups: list[dict[str, Any]], arguments: dict[str, Any]) -> list[str]:
        self.order = groups[0]["ids"]
        # Outside jit, a loop such as Muon's would still be compiled, and anew at each call.
        update = "jax.disable_jit()(opt.update)" if self.is_eager else "jax.jit(opt.update)"
        built = self.call([], self.habits.arguments | arguments)
        self.construction = [f"opt = {built}", f"update = {update}"]
        return [*self.construction, f"state = opt.init({parameters(self.order)})"]

    def pause(self, reloads: bool) -> list[str]:
        reload = [
            "saved = pickle.dumps(jax.device_get(jax.tree.leaves(state)))",
            *self.construction,
            f"structure = jax.tree.structure(opt.init({parameters(self.order)}))",
            "state = structure.unflatten(jax.device_put(pickle.loads(saved)))",
        ]
        return reload if reloads else []

    def steps(
        self, first: int, last: int, ids: list[int], gradient: str, nudges_state: bool = False
    ) -> list[str]:
        order, params = listed(self.order), parameters(self.order)
        body = [
            f"grads = [jax.numpy.array({self.gradient(gradient)}, p[i].dtype) for i in {order}]",
            f"updates, state = update(grads, state, {params})",
            f"p |= zip({order}, optax.apply_updates({params}, updates))",
        ]
        body += ["state = nudged(state)"] if nudges_state and self.nudge else []
        return for_steps(first, last, body)

    def state_types(self) -> str:
        return 'sorted({f"Tensor of {x.dtype}" for x in jax.tree.leaves(state) if np.size(x) > 1})'


class FunctionWriter(Writer):
    """For an oracle that is a plain function of `p`, `g` and `state`."""

    def __init__(self, library: str, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.imports = "" if library == "numpy" else f"import {library}"
        self.library = library

    def array(self, values: str, dtype: str) -> str:
        if self.library == "torch":
            return f"torch.tensor({values}, dtype=torch.{dtype})"
        return f'{"np" if self.library == "numpy" else "jax.numpy"}.array({values}, "{dtype}")'

    def value(self, tensor: int | str) -> str:
        return f"np.asarray(p[{tensor}])"

    def build(self, groups: list[dict[str, Any]], arguments: dict[str, Any]) -> list[str]:
        self.arguments = arguments
        return [f"state = {{{', '.join(f'{i}: {{}}' for i in self.ids)}}}"]

    def steps(
        self, first: int, last: int, ids: list[int], gradient: str, nudges_state: bool = False
    ) -> list[str]:
        words = ["p[i]", self.array(self.gradient(gradient), "float64"), "state[i]"]
        words += ["step=t"] if self.habits.takes_step else []
        call = [f"new = {self.call(words, self.arguments)}", "p[i] = p[i] if new is None else new"]
        body = for_tensors(ids, call)
        body += ["state = nudged(state)"] if nudges_state and self.nudge else []
        return for_steps(first, last, body)
