"""tau-bench's fourteen airline tools, as mocks over the world.

The world holds one entity for each database record, under an id such as `user:mia_li_3668`.
What is marked "sic" is how the original tools behave, and the recordings depend on it.
"""

import functools
import json

import plurai

AIRPORTS = {
    "SFO": "San Francisco", "JFK": "New York", "LAX": "Los Angeles", "ORD": "Chicago",
    "DFW": "Dallas", "DEN": "Denver", "SEA": "Seattle", "ATL": "Atlanta",
    "MIA": "Miami", "BOS": "Boston", "PHX": "Phoenix", "IAH": "Houston",
    "LAS": "Las Vegas", "MCO": "Orlando", "EWR": "Newark", "CLT": "Charlotte",
    "MSP": "Minneapolis", "DTW": "Detroit", "PHL": "Philadelphia", "LGA": "LaGuardia",
}  # fmt: skip
NEW_RESERVATION_IDS = ("HATHAT", "HATHAU", "HATHAV")
NEW_CERTIFICATE_IDS = ("certificate_3221322", "certificate_3221323", "certificate_3221324")
BAG_PRICE = 50
INSURANCE_PRICE = 30

TOOLS = {}
"""By name, what an agent calls. Each call goes through the mock engine, which records it."""


class Refusal(Exception):
    """The airline will not do what was asked."""


def tool(function):
    """Registers a mock that answers in text, and fails with "Error: " and the reason."""

    @plurai.mock(function.__name__)
    @functools.wraps(function)
    def handler(**arguments):
        try:
            value = function(**arguments)
        except Exception as error:
            raise plurai.MockToolError(f"Error: {error}") from error
        return json.dumps(value) if isinstance(value, dict | list) else value

    TOOLS[function.__name__] = plurai.mock_wrap(handler)
    return function


@tool
def get_user_details(user_id):
    """A user's profile, payment methods and reservation ids."""
    return load("user", user_id)


@tool
def get_reservation_details(reservation_id):
    """One reservation."""
    return load("reservation", reservation_id, missing="user not found")  # sic


@tool
def list_all_airports():
    """Airport codes and their cities."""
    return AIRPORTS


@tool
def search_direct_flight(origin, destination, date):
    """The direct flights that can be booked on a date."""
    route = flights_where(origin=origin, destination=destination)
    return [offer(flight, date) for flight in route if is_available(flight, date)]


@tool
def search_onestop_flight(origin, destination, date):
    """The pairs of connecting flights that can be booked on a date."""
    arriving = flights_where(destination=destination)
    pairs = []
    for first in flights_where(origin=origin):
        arrival = first["scheduled_arrival_time_est"]
        second_date = f"2024-05-{int(date[-2:]) + 1}" if "+1" in arrival else date
        pairs += [
            # The second leg shows the seats and prices of the first leg's day (sic).
            [offer(first, date) | {"date": date}, offer(second, date) | {"date": second_date}]
            for second in arriving
            if second["origin"] == first["destination"]
            and arrival <= second["scheduled_departure_time_est"]
            and is_available(first, date)
            and is_available(second, second_date)
        ]
    return pairs


@tool
def calculate(expression):
    """The value of an arithmetic expression."""
    if not set(expression) <= set("0123456789 +-*/()."):
        raise Refusal("invalid characters in expression")
    # With no letters or quotes, an expression can reach nothing but numbers.
    return str(round(float(eval(expression, {"__builtins__": {}})), 2))


@tool
def think(thought):
    """Room for the agent to reason. It changes nothing."""
    return ""


@tool
def transfer_to_human_agents(summary):
    """Hands the user over, which ends the conversation."""
    return "Transfer successful"


@tool
def book_reservation(
    user_id,
    origin,
    destination,
    flight_type,
    cabin,
    flights,
    passengers,
    payment_methods,
    total_baggages,
    nonfree_baggages,
    insurance,
):
    """Books flights and takes the payment."""
    user = load("user", user_id)
    legs = [bookable_leg(wanted, cabin, len(passengers)) for wanted in flights]
    each = fare(legs) + (INSURANCE_PRICE if insurance == "yes" else 0)
    pay_for_booking(user, payment_methods, each * len(passengers) + BAG_PRICE * nonfree_baggages)

    free_ids = [id for id in NEW_RESERVATION_IDS if not find("reservation", id)]
    reservation = {
        "reservation_id": free_ids[0] if free_ids else NEW_RESERVATION_IDS[-1],
        "user_id": user_id,
        "origin": origin,
        "destination": destination,
        "flight_type": flight_type,
        "cabin": cabin,
        "flights": legs,
        "passengers": passengers,
        "payment_history": payment_methods,
        "created_at": "2024-05-15T15:00:00",
        "total_baggages": total_baggages,
        "nonfree_baggages": nonfree_baggages,
        "insurance": insurance,
    }
    user["reservations"].append(reservation["reservation_id"])
    save("user", user_id, user)
    # A write merges fields, so the reservation whose id is being reused has to go first.
    plurai.world_state.apply({f"reservation:{reservation['reservation_id']}": None})
    return save("reservation", reservation["reservation_id"], reservation)


@tool
def cancel_reservation(reservation_id):
    """Cancels a reservation and notes a refund of each payment. No balance changes (sic)."""
    reservation = load("reservation", reservation_id)
    reservation["payment_history"] += [
        {"payment_id": payment["payment_id"], "amount": -payment["amount"]}
        for payment in reservation["payment_history"]
    ]
    return save("reservation", reservation_id, reservation | {"status": "cancelled"})


@tool
def update_reservation_flights(reservation_id, cabin, flights, payment_id):
    """Replaces a reservation's flights and charges the difference. Its cabin stays (sic)."""
    reservation = load("reservation", reservation_id)
    seats = len(reservation["passengers"])
    held = reservation["flights"] if cabin == reservation["cabin"] else []
    legs = [held_leg(wanted, held) or bookable_leg(wanted, cabin, seats) for wanted in flights]
    pay_for_change(reservation, payment_id, (fare(legs) - fare(reservation["flights"])) * seats)
    return save("reservation", reservation_id, reservation | {"flights": legs})


@tool
def update_reservation_baggages(reservation_id, total_baggages, nonfree_baggages, payment_id):
    """Sets the number of bags and charges for those added."""
    reservation = load("reservation", reservation_id)
    added = max(0, nonfree_baggages - reservation["nonfree_baggages"])
    pay_for_change(reservation, payment_id, BAG_PRICE * added)
    reservation.update(total_baggages=total_baggages, nonfree_baggages=nonfree_baggages)
    return save("reservation", reservation_id, reservation)


@tool
def update_reservation_passengers(reservation_id, passengers):
    """Replaces the passengers with as many others."""
    reservation = load("reservation", reservation_id)
    if len(passengers) != len(reservation["passengers"]):
        raise Refusal("number of passengers does not match")
    return save("reservation", reservation_id, reservation | {"passengers": passengers})


@tool
def send_certificate(user_id, amount):
    """Gives a user a travel certificate. A fourth one silently does nothing (sic)."""
    user = load("user", user_id)
    for id in NEW_CERTIFICATE_IDS:
        if id not in user["payment_methods"]:
            user["payment_methods"][id] = {"source": "certificate", "amount": amount, "id": id}
            save("user", user_id, user)
            return f"Certificate {id} added to user {user_id} with amount {amount}."
    return None


def find(kind, id):
    return plurai.world_state.get_entity(f"{kind}:{id}")


def load(kind, id, missing=None):
    """A copy of a record. The world changes only when it is saved."""
    row = find(kind, id)
    if row is None:
        raise Refusal(missing or f"{kind} not found")
    return plurai.store_record(row)


def save(kind, id, record):
    plurai.world_state.apply({f"{kind}:{id}": {"_entity_type": kind, **record}})
    return record


def flights_where(**fields):
    return [plurai.store_record(row) for row in plurai.world_state.query("flight", **fields)]


def is_available(flight, date):
    return flight["dates"].get(date, {}).get("status") == "available"


def offer(flight, date):
    schedule = {name: value for name, value in flight.items() if name != "dates"}
    return schedule | flight["dates"][date]


def fare(legs):
    return sum(leg["price"] for leg in legs)


def priced_leg(wanted, price, route):
    return wanted | {"price": price, "origin": route["origin"], "destination": route["destination"]}


def held_leg(wanted, held):
    """A leg that the reservation already has keeps its price."""
    for leg in held:
        if (leg["flight_number"], leg["date"]) == (wanted["flight_number"], wanted["date"]):
            return priced_leg(wanted, leg["price"], leg)
    return None


def bookable_leg(wanted, cabin, seats):
    number, date = wanted["flight_number"], wanted["date"]
    flight = load("flight", number, missing=f"flight {number} not found")
    if date not in flight["dates"]:
        raise Refusal(f"flight {number} not found on date {date}")
    if not is_available(flight, date):
        raise Refusal(f"flight {number} not available on date {date}")
    day = flight["dates"][date]
    if day["available_seats"][cabin] < seats:
        raise Refusal(f"not enough seats on flight {number}")
    return priced_leg(wanted, day["prices"][cabin], flight)


def pay_for_booking(user, payments, total):
    """Takes `payments` out of `user`, whom the caller saves."""
    methods = user["payment_methods"]
    for payment in payments:
        id = payment["payment_id"]
        if id not in methods:
            raise Refusal(f"payment method {id} not found")
        if methods[id]["source"] != "credit_card" and methods[id]["amount"] < payment["amount"]:
            raise Refusal(f"not enough balance in payment method {id}")
    paid = sum(payment["amount"] for payment in payments)
    if paid != total:
        raise Refusal(f"payment amount does not add up, total price is {total}, but paid {paid}")
    for payment in payments:
        id = payment["payment_id"]
        if methods[id]["source"] == "gift_card":
            methods[id]["amount"] -= payment["amount"]
        elif methods[id]["source"] == "certificate":
            del methods[id]


def pay_for_change(reservation, payment_id, charge):
    """Charges the user, and notes it in `reservation`, which the caller saves."""
    user = load("user", reservation["user_id"])
    method = user["payment_methods"].get(payment_id)
    if method is None:
        raise Refusal("payment method not found")
    if method["source"] == "certificate":
        raise Refusal("certificate cannot be used to update reservation")
    if method["source"] == "gift_card":
        if method["amount"] < charge:
            raise Refusal("gift card balance is not enough")
        method["amount"] -= charge
        save("user", reservation["user_id"], user)
    if charge != 0:
        reservation["payment_history"].append({"payment_id": payment_id, "amount": charge})
