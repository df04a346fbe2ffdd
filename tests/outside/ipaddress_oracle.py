"""What Python's `ipaddress` says of addresses, for ipaddress.rs. It opens no socket.

`ranges` prints every range in the module's own tables. `classify` prints a JSON object for each line of its input.
"""

from __future__ import annotations

import ipaddress
import json
import sys


def ranges() -> list[str]:
    # The tables are private, but they are the only list of the edges that this version knows.
    found: list[str] = []
    for family in (ipaddress.IPv4Address, ipaddress.IPv6Address):
        for value in vars(vars(family)["_constants"]).values():
            for entry in value if isinstance(value, list) else [value]:
                if isinstance(entry, (ipaddress.IPv4Network, ipaddress.IPv6Network)):
                    found.append(str(entry))
    return found


def classify(text: str) -> str:
    address = ipaddress.ip_address(text)
    inner = None
    site_local = False
    if isinstance(address, ipaddress.IPv6Address):
        inner = address.ipv4_mapped or address.sixtofour
        site_local = address.is_site_local
    return json.dumps(
        {
            "is_global": address.is_global,
            "is_multicast": address.is_multicast,
            "is_site_local": site_local,
            "inner": None if inner is None else str(inner),
        }
    )


if __name__ == "__main__":
    lines = ranges() if sys.argv[1] == "ranges" else [classify(text) for text in sys.stdin.read().split()]
    print("\n".join(lines))
