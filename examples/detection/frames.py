"""Where frames come from: a picture, a folder of them, a video or a camera."""

import dataclasses
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
from detector import Image


@dataclasses.dataclass
class Frame:
    number: int
    name: str
    image: Image
    inputs: Any = None
    is_uploaded: bool = False


class Source:
    """`rate` is in frames per second, and None for pictures."""

    def __init__(self, name: str, every_frame: bool) -> None:
        path = Path(name)
        self.rate: float | None = None
        self.is_live = False
        if path.is_dir():
            self.frames = self._pictures([p for p in sorted(path.iterdir()) if is_picture(p)], name)
        elif is_picture(path):
            self.frames = self._pictures([path], name)
        else:
            is_camera = name.isdigit() and not path.exists()
            if not is_camera and not path.exists():
                raise FileNotFoundError(f"there is no file {name}")
            capture = (
                cv2.VideoCapture(int(name)) if is_camera else cv2.VideoCapture(str(path.resolve()))
            )
            if not capture.isOpened():
                raise OSError(f"cannot open {'camera ' if is_camera else ''}{name}")
            self.rate = capture.get(cv2.CAP_PROP_FPS) or 30
            self.is_live = is_camera or not every_frame
            self.frames = self._video(
                capture, self.rate if self.is_live and not is_camera else None
            )
        self.is_single = is_picture(path)

    @staticmethod
    def _pictures(paths: list[Path], name: str) -> Iterator[Frame]:
        if not paths:
            raise FileNotFoundError(f"there are no pictures in {name}")
        for number, path in enumerate(paths):
            image = cv2.imread(str(path))
            if image is None:
                raise OSError(f"cannot read {path}")
            yield Frame(number, path.name, image)

    @staticmethod
    def _video(capture: Any, pace: float | None) -> Iterator[Frame]:
        start, count = 0.0, 0
        while (read := capture.read())[0]:
            if count == 1:  # the first frame has warmed the detector up
                start = time.monotonic()
            if pace:
                time.sleep(max(start + count / pace - time.monotonic(), 0))
            yield Frame(count, f"frame {count}", read[1])
            count += 1


def is_picture(path: Path) -> bool:
    return path.is_file() and bool(cv2.haveImageReader(str(path)))


class Feed:
    """Reads and prepares frames on a thread of its own, while the device works on an earlier one.

    It holds one frame. A live source replaces that with a newer one, and the others wait.
    """

    def __init__(
        self, frames: Iterator[Frame], is_live: bool, prepare: Callable[[Image], Any]
    ) -> None:
        self.dropped = 0
        self._changed = threading.Condition()
        self._waiting: Frame | None = None
        self._ended = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._read, args=(frames, is_live, prepare))
        self._thread.start()

    def _read(
        self, frames: Iterator[Frame], is_live: bool, prepare: Callable[[Image], Any]
    ) -> None:
        try:
            for frame in frames:
                frame.inputs = prepare(frame.image)
                with self._changed:
                    self._changed.wait_for(lambda: is_live or not self._waiting or self._ended)
                    if self._ended:
                        return
                    self.dropped += self._waiting is not None
                    self._waiting = frame
                    self._changed.notify_all()
        except Exception as error:  # noqa: BLE001 - take() raises it
            self._error = error
        finally:
            self._end()

    def _end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def peek(self) -> Frame | None:
        return self._waiting

    def take(self, wait: bool = True) -> Frame | None:
        """The next frame. None at the end, or if none is ready and it should not wait."""
        with self._changed:
            self._changed.wait_for(lambda: not wait or self._waiting or self._ended)
            frame, self._waiting = self._waiting, None
            self._changed.notify_all()
        if wait and not frame and self._error:
            raise self._error
        return frame

    def close(self) -> None:
        self._end()
        self._thread.join()
