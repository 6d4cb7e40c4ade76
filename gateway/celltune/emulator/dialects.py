"""How each emulated family prints things, after real logs and the vendors' manuals."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    identity: dict[str, tuple[str, ...]]
    """Replies by command."""
    after_colon: str
    quote: str
    """Around timers, cell identities, addresses and data. eDRX codes always have quotes."""
    cell: str
    """Area code, cell and access technology in +CEREG."""
    no_cell: str
    statistic: str
    first_socket: int
    largest_datagram: int
    banner: tuple[str, ...]


DIALECTS = {
    "ublox-sara-n2": Dialect(
        identity={
            "I": ("SARA-N211-02X",),
            "+CGMI": ("u-blox",),
            "+CGMM": ("SARA-N211",),
            "+CGMR": ("06.57",),
        },
        after_colon=" ",
        quote='"',
        cell='"76C1","1A2B3C4",7',
        no_cell='"0000","0",7',
        statistic='NUESTATS: "RADIO","{}",{}',
        first_socket=0,
        largest_datagram=512,
        banner=("REBOOT_CAUSE_APPLICATION_AT", "u-blox "),
    ),
    "quectel-bc95": Dialect(
        identity={
            "I": ("Quectel", "BC95-G", "Revision:BC95GJBR01A01"),
            "+CGMI": ("Quectel",),
            "+CGMM": ("BC95GJB-02-STD",),
            "+CGMR": ("SSB,V150R100C10B200SP1", "RADIO,Hi2115_RF0"),
        },
        after_colon="",
        quote="",
        cell="7601,01A2B3C4,9",
        no_cell="0000,00000000,9",
        statistic="{}:{}",
        first_socket=1,
        largest_datagram=1358,
        banner=("REBOOTING", "REBOOT_CAUSE_APPLICATION_AT", "Neul "),
    ),
}
