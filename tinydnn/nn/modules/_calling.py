"""Calling a module: its forward, and the hooks around that."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, ClassVar

from tinydnn._autograd.hooks import Hooks, Marks, RemovableHandle
from tinydnn.nn.modules._backward_hooks import BackwardHooks
from tinydnn.nn.modules._registry import adopt_all


def note_hooks(module: Any) -> None:
    """From now on, calls of this module look for hooks."""
    module.__dict__.setdefault("_may_have_hooks", [])[:] = [True]


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


class _HookDict:
    """A dict of hooks. Until somebody has asked for one, a call need not look into any."""

    def __set_name__(self, kind: type, key: str) -> None:
        self._key = key

    def __get__(self, module: Any, kind: type | None = None) -> Hooks:
        if module is None:
            return self  # type: ignore[return-value]
        if self._key not in module.__dict__:
            raise AttributeError(f"there is no {self._key} before super().__init__()")
        note_hooks(module)
        return module.__dict__[self._key]  # type: ignore[no-any-return]

    def __set__(self, module: Any, hooks: Hooks) -> None:
        note_hooks(module)
        module.__dict__[self._key] = hooks


class Calling:
    """The part of Module that runs ``forward``."""

    _compiler: ClassVar[Callable[..., Any]]  # `tinydnn.compile`, which builds on modules, sets it
    _may_have_hooks: list[bool]  # empty or not; a list, since shallow copies share their hooks
    _forward_pre_hooks = _HookDict()
    _forward_pre_hooks_with_kwargs: Marks
    _forward_hooks = _HookDict()
    _forward_hooks_with_kwargs: Marks
    _forward_hooks_always_called: Marks
    _backward_pre_hooks = _HookDict()
    _backward_hooks = _HookDict()

    def _no_forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    forward: Callable[..., Any] = _no_forward

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        state = self.__dict__
        try:
            is_owner = state["_parameters"].owners[0]() is self
        except (AttributeError, LookupError):
            is_owner = False
        if not is_owner:  # its __dict__ was filled from another module's, so members may be stale
            adopt_all(self)
        if self._may_have_hooks and (
            state["_forward_pre_hooks"]
            or state["_forward_hooks"]
            or state["_backward_pre_hooks"]
            or state["_backward_hooks"]
            or "_call_impl" in state
            or "_compiled_call_impl" in state
        ):
            if compiled := state.get("_compiled_call_impl"):
                return compiled(self._call_impl, *args, **kwargs)
            return self._call_impl(*args, **kwargs)
        if type(self)._call_impl is not _CALL_IMPL:
            return self._call_impl(*args, **kwargs)
        if kwargs:
            return self.forward(*args, **kwargs)
        if len(args) == 1:  # Python makes a call without a star much faster
            return self.forward(args[0])
        return self.forward(*args)

    def compile(self, **options: Any) -> None:
        """Compile this module's calls in place. The options are those of ``tinydnn.compile``."""
        note_hooks(self)
        self.__dict__["_compiled_call_impl"] = Calling._compiler(_call, **options)

    def _call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        state = self.__dict__
        output, hooks, called = None, None, 0
        try:
            for key, hook in list(state["_forward_pre_hooks"].items()):
                if key not in self._forward_pre_hooks_with_kwargs:
                    if (changed := hook(self, args)) is not None:
                        args = changed if isinstance(changed, tuple) else (changed,)
                elif (changed := hook(self, args, kwargs)) is not None:
                    if not (isinstance(changed, tuple) and len(changed) == 2):
                        raise RuntimeError(
                            "a forward pre-hook with_kwargs must return None or (args, kwargs), "
                            f"got {changed!r}"
                        )
                    args, kwargs = changed
            backward = None
            if state["_backward_pre_hooks"] or state["_backward_hooks"]:
                backward = BackwardHooks(
                    self, [*self._backward_pre_hooks.values()], [*self._backward_hooks.values()]
                )
                args = backward.watch_inputs(args)
            output = self.forward(*args, **kwargs)
            hooks = list(state["_forward_hooks"].items())
            for key, hook in hooks:
                called += 1
                output = _after_forward(self, key, hook, args, kwargs, output)
            return backward.watch_output(output) if backward else output
        except Exception:
            for key, hook in (hooks or list(state["_forward_hooks"].items()))[called:]:
                if key in self._forward_hooks_always_called:
                    try:
                        output = _after_forward(self, key, hook, args, kwargs, output)
                    except Exception as error:
                        text = f"an always_call hook raised {error!r} while forward was failing"
                        warnings.warn(text, stacklevel=3)
            raise

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call ``hook(module, args)`` before forward. What it returns replaces the arguments.

        With `with_kwargs` it is ``hook(module, args, kwargs)``, and may return ``(args, kwargs)``.
        With `prepend` it runs before the other hooks.
        """
        marks = [self._forward_pre_hooks_with_kwargs] if with_kwargs else []
        return RemovableHandle(self._forward_pre_hooks, hook, prepend, marks)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call ``hook(module, args, output)`` after forward. It may return a new output.

        With `with_kwargs` it is ``hook(module, args, kwargs, output)``. With `always_call` it runs
        even if forward raises.
        """
        marks = [self._forward_hooks_with_kwargs] if with_kwargs else []
        marks += [self._forward_hooks_always_called] if always_call else []
        return RemovableHandle(self._forward_hooks, hook, prepend, marks)

    def register_full_backward_pre_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Call ``hook(module, grad_output)`` before the module's backward. It may return new ones.

        While there is a backward hook, the module's inputs and outputs cannot be written in place.
        """
        return RemovableHandle(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Call ``hook(module, grad_input, grad_output)``, which may return a new `grad_input`.

        Both are tuples, with a gradient or None for each positional argument and each output.
        """
        return RemovableHandle(self._backward_hooks, hook, prepend)


_CALL_IMPL = Calling._call_impl


def _after_forward(
    module: Calling, key: object, hook: Callable[..., Any], args: Any, kwargs: Any, output: Any
) -> Any:
    if key in module._forward_hooks_with_kwargs:
        changed = hook(module, args, kwargs, output)
    else:
        changed = hook(module, args, output)
    return output if changed is None else changed
