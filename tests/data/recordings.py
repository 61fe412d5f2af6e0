"""Videos as camcorders, phones and bad disks leave them."""

from fractions import Fraction

import av
import numpy as np

TS_PACKET = 188
OPTIONS = {  # B-frames, and no further key frame where the picture changes
    "libx264": {"x264-params": "scenecut=0:bframes=2:b-adapt=0"},
    "libx265": {"x265-params": "scenecut=0:bframes=2:b-adapt=0:log-level=none"},
    "mpeg2video": {"bf": "2", "sc_threshold": "1000000000"},
}


def grey(number, side=32):
    return np.full((side, side, 3), 20 + 4 * number, np.uint8)


def textured(number):
    """Shows its number as `grey` does, above noise that makes it fill several packets."""
    noise = np.random.default_rng(number).integers(256, size=(32, 64, 3), dtype=np.uint8)
    return np.vstack([grey(number, 64)[:32], noise])


def number_on(image):
    return round((image[:8].mean() - 20) / 4)


def record(path, frames, codec="libx264", kind=None, first=0, options=(), **settings):
    """At 25 frames a second, with a key frame in every ten. `settings` are the encoder's."""
    with av.open(str(path), "w", format=kind) as container:
        usual = {"g": "10", "qmax": "3"} | OPTIONS.get(codec, {})
        stream = container.add_stream(codec, rate=25, options=usual | dict(options))
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        for index, frame in enumerate(frames):
            if isinstance(frame, np.ndarray):
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), format="rgb24")
            if not index:
                stream.codec_context.width, stream.codec_context.height = frame.width, frame.height
            frame.pts, frame.time_base = first + index, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def lose_packet(path, stored_frame, skip):
    """Remove from a transport stream the packet that is `skip` after a frame's first."""
    with av.open(str(path)) as container:
        start = [packet.pos for packet in container.demux()][stored_frame] + skip * TS_PACKET
    content = path.read_bytes()
    path.write_bytes(content[:start] + content[start + TS_PACKET :])
    return path


def record_fields(path, count):
    """Write 50i H.264 with each field a picture and a packet of its own, which x264 cannot.

    Each field is one uncompressed macroblock (I_PCM), as grey as `grey` of its frame's number.
    """

    def golomb(value):
        return f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1)

    def packed(bits):
        bits += "0" * (-len(bits) % 8)
        return int(bits, 2).to_bytes(len(bits) // 8)

    def unit(header, body):
        return b"\0\0\0\1" + bytes([header]) + body

    timing = f"00001{0x01010101:032b}{0x01010101 * 50:032b}10000"
    main_profile = f"{77:08b}{0:08b}{40:08b}1{golomb(4)}{golomb(2)}{golomb(1)}0"
    headers = unit(0x67, packed(f"{main_profile}1100101{timing}1"))
    headers += unit(0x68, packed("11001110001110001"))
    with av.open(str(path), "w", format="mpegts") as container:
        stream = container.add_stream("h264", rate=25, width=16, height=32)
        for index in range(2 * count):
            frame, bottom = divmod(index, 2)
            marking = "0" if index else "100"
            header = packed(f"1{golomb(7)}1{frame:08b}1{bottom}{marking}1{golomb(25)}")
            luma = round(16 + 219 / 255 * grey(frame + 1)[0, 0, 0])
            body = header + bytes([luma]) * 256 + bytes([128]) * 128 + b"\x80"
            picture = unit(0x61, body) if index else headers + unit(0x65, body)
            packet = av.Packet(unit(9, b"\x10") + picture)
            packet.stream, packet.time_base = stream, Fraction(1, 50)
            packet.pts = packet.dts = index
            container.mux(packet)
    return path


def in_hdr(image, transfer):
    """Returns an SDR picture as BT.2100's HLG or PQ, with its white at BT.2408's 203 cd/m²."""
    to_bt2020 = np.array(
        [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    )
    nits = 203 * (image / 255) ** 2.4 @ to_bt2020.T
    if transfer == "PQ":
        power = (nits / 10_000) ** (2610 / 16384)
        signal = ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    else:
        luminance = (nits / 1000 @ [0.2627, 0.6780, 0.0593])[..., None]
        scene = nits / 1000 * luminance ** (-0.2 / 1.2)
        upper = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)
    frame = av.VideoFrame.from_ndarray((65535 * signal).round().astype("u2"), format="rgb48le")
    frame = frame.reformat(format="yuv420p10le", dst_colorspace="BT2020", dst_color_range=1)
    frame.color_trc, frame.color_primaries = {"PQ": 16, "HLG": 18}[transfer], 9
    return frame
