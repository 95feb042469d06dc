"""Values of each type on which engines are most likely to differ."""

import math

import pyarrow as pa

NUMBERS = [
    *(None, 0.0, -0.0, 1.0, -1.0, 2.0, -3.0, 0.1, 0.5, -2.5, 0.49999999999999994, 7.25, 59.0),
    *(
        1000.0,
        2.0**29,
        18_321.0,
        -99_999.0,
        -719_162.0,
        2_932_896.0,
        3e9,
        2.0**53 + 2,
        -(2.0**63),
        1e19,
    ),
    *(
        709.0,
        710.0,
        -746.0,
        1e-200,
        5e-324,
        1e200,
        1.5e308,
        -1.5e308,
        math.inf,
        -math.inf,
        math.nan,
    ),
]
TEXTS = [
    "a" * 1000,
    *(None, "", " a ", "a", "B", "abcde", "a%", "é", "ÉßΣİ", "\U0001f600\uff5e", "\uff5e", "a\nb"),
    *(
        "it's \\ ${env:HOME} {0} %s",
        "12",
        " -1.5e3 ",
        "1e999",
        "inf",
        "1_0",
        "0x10",
        "1d",
        "٣",
        "7\n",
    ),
]
VALUES = {"number": NUMBERS, "text": TEXTS, "boolean": [None, True, False]}
ARROW = {"number": pa.float64(), "text": pa.string(), "boolean": pa.bool_()}
