"""The routes of the declared operations."""

from dataclasses import MISSING, field, make_dataclass
from inspect import Parameter, Signature
from typing import Annotated, Any, Literal

from litestar.handlers import HTTPRouteHandler
from litestar.params import FromPath, JSONBody, PathParameter, QueryParameter

from ....rules import operations
from ....rules.authority import Access
from ....rules.operations.declaration import Argument, Operation, Route, resolve
from ....store.db.results import UNKEYED, Once
from ....store.runs import runs
from ..call import After, Call, InRun, Limit
from ..request_keys import Keyed


def serve(operation: Operation, route: Route) -> HTTPRouteHandler:
    """Build the route that checks an operation's arguments and calls its store function."""
    handler = resolve(route.handler)

    async def respond(request: Call, once: Once = UNKEYED, data: object = None, **given: Any) -> Any:
        given |= vars(data) if data else {}
        for each in operation.route_arguments:
            value = given[each.name]
            given[each.name] = each.when_missing if value is None else each.check(value, each.name)
        if route.path.endswith("?run"):
            given["run"] = request.run_filter(given["run"])

        def work(db: Any) -> Any:
            if "{run}" not in route.path:
                return handler(db, request.caller, **given)
            # It is looked up in here, so that a repeat gets its first result even once the run has closed.
            run = runs.find(db, request.caller, given["run"], to_change=route.keyed)
            if route.keyed:
                runs.check_open(run)
            return handler(db, request.caller, **given | {"run": run["id"]})

        controller = request.controller
        return await (controller.write(once(route.result, work)) if route.keyed else controller.read(work))

    # Litestar reads a handler's name, docstring and signature, both to parse requests and for OpenAPI.
    parameters = _parameters(operation, route)
    respond.__name__ = route.id or operation.name
    respond.__doc__ = (handler.__doc__ or operation.help) + f" The cursor is `{route.cursor}`." * bool(
        route.cursor
    )
    respond.__annotations__ = {name: kind for name, (kind, _) in parameters.items()} | {
        "return": route.result
    }
    vars(respond)["__signature__"] = Signature(
        [Parameter(name, Parameter.KEYWORD_ONLY, default=it) for name, (_, it) in parameters.items()]
    )
    path = route.path.removesuffix("?run").replace("{run}", "{run:str}")
    for each in operation.route_arguments:
        path = path.replace(f"{{{each.name}}}", f"{{{each.name}:{each.kind.__name__}}}")
    access = Access(route.operators, route.agents)
    return HTTPRouteHandler(path, http_method=[route.method], access=access, status_code=200)(respond)


def _parameters(operation: Operation, route: Route) -> dict[str, tuple[Any, Any]]:
    """Return the type and the default of each parameter of the route's handler."""
    found: dict[str, tuple[Any, Any]] = {"request": (Call, Parameter.empty)}
    body: list[tuple[str, Any, Any]] = []
    for each in operation.route_arguments:
        kind, default = _kind(each), False if each.kind is bool else each.default
        if f"{{{each.name}}}" in route.path:
            found[each.name] = Annotated[kind, PathParameter(description=each.help)], Parameter.empty
        elif route.keyed:
            body.append((each.name, kind, field(default=MISSING if each.required else default)))
        else:
            default = Parameter.empty if each.required else default
            found[each.name] = Annotated[kind, QueryParameter(description=each.help)], default
    if "{run}" in route.path:
        found["run"] = FromPath[str], Parameter.empty
    if route.path.endswith("?run"):
        found["run"] = InRun, None
    if route.cursor:
        found |= {"after": (After, 0), "limit": (Limit, 200)}
    if route.keyed:
        data: Any = route.body or make_dataclass(
            f"{operation.name.title().replace(' ', '')}Request", body, kw_only=True
        )
        found |= {"once": (Keyed, Parameter.empty), "data": (JSONBody[data], Parameter.empty)}
    return found


def _kind(argument: Argument) -> Any:
    kind: Any = Literal[argument.choices] if argument.choices else argument.kind
    return kind if argument.required or kind is bool else kind | None


def declared() -> list[HTTPRouteHandler]:
    return [serve(each, each.route) for each in operations.every() if each.route and each.route.handler]
