"""Videos of two drawn people, who smile and blink in known frames."""

import cv2
import numpy as np

from tests.data.numbered_frames import face, write_video
from tests.inference.scenes import WALL

FPS = 20


def head(*, smiling, blinking):
    image = face().copy()

    def oval(centre, radii, colour, arc=360, thickness=cv2.FILLED):
        cv2.ellipse(image, centre, radii, 0, 0, arc, colour, thickness, cv2.LINE_AA)

    if smiling:
        cv2.rectangle(image, (90, 170), (166, 198), (220, 172, 142), cv2.FILLED)
        oval((128, 172), (46, 26), (170, 85, 85), arc=180)
        oval((128, 174), (38, 15), (245, 242, 235), arc=180)
    for side in (-1, 1):
        if smiling:
            cv2.line(image, (128 + side * 26, 142), (128 + side * 54, 172), (175, 125, 100), 3)
        if blinking:
            oval((128 + side * 41, 89), (22, 11), (200, 150, 124))
            oval((128 + side * 41, 91), (19, 6), (70, 50, 40), arc=180, thickness=2)
    return cv2.GaussianBlur(image, (0, 0), 1)


def write_interview(path, frames, left, right, side=96):
    """Each person maps AU12 and AU43 to ranges of frames from 0, and `away` to those unseen."""
    images = np.full((frames, 144, 288, 3), WALL, np.uint8)
    for x, person in ((20, left), (164, right)):
        for number, image in enumerate(images):
            now = {key for key, ranges in person.items() if any(number in r for r in ranges)}
            if "away" not in now:
                drawn = head(smiling="AU12" in now, blinking="AU43" in now)
                small = cv2.resize(drawn, (side, side), interpolation=cv2.INTER_AREA)
                image[20 : 20 + side, x : x + side] = small
    return write_video(path, images, rate=FPS)
