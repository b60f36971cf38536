"""About twenty of OpenCV's kernels on a made-up picture: WIDTH HEIGHT [ROUNDS [SEED]]."""

from __future__ import annotations

import hashlib
import sys

import cv2
import numpy as np
from numpy.typing import NDArray


def picture(width: int, height: int, seed: int) -> NDArray[np.uint8]:
    y, x = np.mgrid[0:height, 0:width]
    planes = [127 + 100 * np.sin(x / 17) * np.cos(y / 23), (x ^ y) & 255, (x * y // 97) & 255]
    noise = np.random.default_rng(seed).normal(0, 6, (height, width, 3))
    return np.clip(np.stack(planes, -1) + noise, 0, 255).astype(np.uint8)


def pipeline(colour: cv2.UMat, width: int, height: int) -> list[cv2.UMat]:
    grey = cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY)
    smooth = cv2.GaussianBlur(grey, (5, 5), 1.2)
    across = cv2.Sobel(smooth, cv2.CV_32F, 1, 0)
    down = cv2.Sobel(smooth, cv2.CV_32F, 0, 1)
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), 17, 0.9)
    return [
        cv2.cvtColor(colour, cv2.COLOR_BGR2HSV),
        cv2.cvtColor(colour, cv2.COLOR_BGR2Lab),
        cv2.resize(colour, (width * 2 // 3, height * 2 // 3)),
        cv2.warpAffine(colour, turn, (width, height)),
        cv2.magnitude(across, down),
        cv2.convertScaleAbs(across),
        cv2.threshold(smooth, 120, 255, cv2.THRESH_BINARY)[1],
        cv2.dilate(grey, np.ones((3, 3), np.uint8)),
        cv2.medianBlur(grey, 3),
        cv2.equalizeHist(grey),
        cv2.flip(grey, 1),
        cv2.transpose(grey),
        cv2.absdiff(grey, smooth),
        cv2.addWeighted(grey, 0.3, smooth, 0.7, 2),
        cv2.pyrDown(grey),
        cv2.boxFilter(grey, -1, (7, 7)),
        cv2.bilateralFilter(grey, 5, 30, 3),
    ]


def main() -> None:
    given = [int(word) for word in sys.argv[1:]]
    width, height, rounds, seed = given + [3840, 2160, 10, 1][len(given) :]
    cv2.ocl.setUseOpenCL(True)
    colour = cv2.UMat(picture(width, height, seed))
    for _ in range(rounds):
        results = pipeline(colour, width, height)
    print(hashlib.md5(b"".join(result.get().tobytes() for result in results)).hexdigest())


if __name__ == "__main__":
    main()
