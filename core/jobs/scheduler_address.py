"""Classifies a Dask scheduler's address from its text alone, without a DNS lookup."""

from ipaddress import ip_address


def is_tls_address(address: str) -> bool:
    return address.startswith("tls://")


def is_loopback_address(address: str) -> bool:
    """`address` has the form [SCHEME://]HOST[:PORT], with an IPv6 host in brackets."""
    location = address.rpartition("://")[2]
    host, _, port = location.rpartition(":")
    host = (host if port.isdigit() else location).removeprefix("[").removesuffix("]")
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
