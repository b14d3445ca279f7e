"""Letting a function of a `Game` take another kind of model, whose package lies in a higher layer."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, cast, overload

from markovgames.errors import InvalidInput

if TYPE_CHECKING:
    from markovgames.industry.model import Industry

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result", covariant=True)
Function = TypeVar("Function", bound=Callable[..., Any])


class Extensible(Protocol[Arguments, Result]):
    @overload
    def __call__(self, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result: ...
    @overload
    def __call__(self, game: "Industry", /, *arguments: Any, **options: Any) -> Any: ...
    def register(self, kind: type) -> Callable[[Function], Function]: ...


def extensible(function: Callable[Arguments, Result]) -> Extensible[Arguments, Result]:
    """Like `functools.singledispatch`, but `game` may be passed by name.

    A registered function names the options that it serves. Any other that is not at its default is refused.
    """
    variants: dict[type, Callable[..., Any]] = {}

    @wraps(function)
    def dispatch(game: Any, *arguments: Any, **options: Any) -> Any:
        for kind, variant in variants.items():
            if isinstance(game, kind):
                return variant(game, **_served(function, variant, game, arguments, options))
        return cast(Any, function)(game, *arguments, **options)

    def register(kind: type) -> Callable[[Function], Function]:
        return lambda variant: cast(Any, variants.setdefault(kind, variant))

    vars(dispatch)["register"] = register
    return cast(Any, dispatch)


def _served(
    function: Callable[..., Any],
    variant: Callable[..., Any],
    game: object,
    arguments: tuple[Any, ...],
    options: dict[str, Any],
) -> dict[str, Any]:
    general, served = signature(function), signature(variant).parameters
    own = {name: options.pop(name) for name in list(options) if name in served and name not in general.parameters}
    for name, value in list(general.bind(game, *arguments, **options).arguments.items())[1:]:
        default = general.parameters[name].default
        if name in served:
            own[name] = value
        elif type(value) is not type(default) or value != default:
            raise InvalidInput(
                f"{function.__name__} does not serve {name}={value!r} for this {type(game).__name__}; leave {name} out"
            )
    return own
