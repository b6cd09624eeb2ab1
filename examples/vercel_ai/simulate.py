"""The harness: mocks the desk's two tools, and starts a copy of the service for each trial."""

from bike_model import model_variables

import plurai

world = plurai.world_state


@plurai.mock("find_bikes")
def find_bikes(kind: str):
    """Lists the free bicycles of one kind.

    Args:
        kind: city or cargo.
    """
    return [bike["id"] for bike in world.query("bike", kind=kind, reserved_by=None)]


@plurai.mock("reserve_bike")
def reserve_bike(bike_id: str, name: str):
    """Reserves a free bicycle under the customer's name."""
    bike = world.get_entity(bike_id)
    if bike is None or bike["reserved_by"]:
        raise plurai.MockToolError(f"{bike_id} is not free")
    world.apply({bike_id: {"reserved_by": name}})
    return "reserved"


invoke_agent = plurai.adapt_service(
    ["node", "--import", "tsx", "server.ts"],
    path="/chat",
    request={"history": "{messages}"},
    reply="text",
    env={"TOOLS_URL": "{mcp_url}", **model_variables()},
)
