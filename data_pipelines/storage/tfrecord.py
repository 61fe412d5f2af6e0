"""TFRecord framing: length, CRC of the length, payload, CRC of the payload."""

import struct

import google_crc32c

HEADER_BYTES = 12
FOOTER_BYTES = 4


def framed(payload: bytes) -> bytes:
    length = struct.pack("<Q", len(payload))
    return length + _masked_crc(length) + payload + _masked_crc(payload)


def is_intact(record: bytes) -> bool:
    return record == framed(record[HEADER_BYTES:-FOOTER_BYTES])


def _masked_crc(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)
