"""The cells of the paper's Tables 1 to 4, to print beside ours."""

from typing import NamedTuple


class Published(NamedTuple):
    name: str
    rows: int
    features: int
    table: int  # the number of its table of ACC
    figures: dict[str, int]  # by model
    # (model, optimizer): 25ACC, 100ACC, 25/100ACC, and the test RMSE without and with Rain
    cells: dict[tuple[str, str], tuple[float, float, float, float, float]]


FRAPPE = Published(
    "Frappe",
    288_609,
    5_382,
    3,
    {"fm": 5, "deep-crossing": 6},
    {
        ("fm", "sgd"): (82.6938, 92.1589, 75.8781, 0.2114, 0.1916),
        ("fm", "sgdm"): (99.9339, 100.0, 99.9227, 0.2054, 0.2327),
        ("fm", "adagrad"): (77.9065, 85.9956, 72.1090, 0.1926, 0.1828),
        ("fm", "rmsprop"): (91.9519, 99.9995, 90.7627, 0.1844, 0.1908),
        ("fm", "adam"): (95.3728, 99.9994, 94.8615, 0.1814, 0.1875),
        ("deep-crossing", "sgd"): (54.4723, 47.5761, 47.5761, 0.2677, 0.2936),
        ("deep-crossing", "sgdm"): (61.5904, 75.9191, 57.3703, 0.3082, 0.2626),
        ("deep-crossing", "adagrad"): (77.3881, 99.7775, 70.6015, 0.2335, 0.2232),
        ("deep-crossing", "rmsprop"): (99.1104, 99.9999, 98.7616, 0.2246, 0.2219),
        ("deep-crossing", "adam"): (91.1034, 99.9996, 87.6567, 0.2222, 0.2135),
    },
)
MOVIELENS = Published(
    "MovieLens",
    2_006_859,
    90_445,
    2,
    {"fm": 3, "deep-crossing": 4},
    {
        ("fm", "sgd"): (36.6707, 49.1274, 8.2549, 0.2677, 0.2605),
        ("fm", "sgdm"): (44.9302, 33.0934, 8.8588, 0.2568, 0.2527),
        ("fm", "adagrad"): (30.2264, 27.6267, 4.2557, 0.2463, 0.2455),
        ("fm", "rmsprop"): (32.7015, 29.7548, 8.5661, 0.2492, 0.2528),
        ("fm", "adam"): (31.4292, 20.2564, 6.8072, 0.2411, 0.2449),
        ("deep-crossing", "sgd"): (17.5636, 29.3977, 5.8583, 0.3270, 0.2972),
        ("deep-crossing", "sgdm"): (14.4057, 23.2642, 2.3282, 0.3324, 0.2938),
        ("deep-crossing", "adagrad"): (13.7603, 24.2779, 2.9293, 0.2852, 0.2843),
        ("deep-crossing", "rmsprop"): (29.2944, 36.0936, 5.6738, 0.2837, 0.2835),
        ("deep-crossing", "adam"): (26.1061, 38.8760, -0.1821, 0.2841, 0.2844),
    },
)


def published_for(n_rows: int) -> Published | None:
    """The paper's data set of this many rows. Other data has no cells to be compared with."""
    return next((data for data in (FRAPPE, MOVIELENS) if data.rows == n_rows), None)
