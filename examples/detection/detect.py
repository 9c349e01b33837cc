"""Finds objects in a picture, a folder of pictures, a video or a camera, and draws boxes on them."""

import argparse
import itertools
import sys
import time
import zlib
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
from detector import Detection, Detector, Image
from frames import Feed, Frame, Source

# Made for real time, needs no suppression of duplicates, and is under the Apache licence.
DEFAULT_MODEL = "onnx-community/rtdetr_v2_r18vd-ONNX"
WARM_RUNS = 5
COLOURS = [(0, 159, 230), (233, 180, 86), (115, 200, 0), (66, 228, 240), (200, 150, 240)]


def detect(
    detector: Detector, feed: Feed, threshold: float | None
) -> Iterator[tuple[Frame, list[Detection]]]:
    """While the device works on one frame, the next is uploaded and the one before is drawn."""

    def upload(frame: Frame) -> Any:
        if not frame.is_uploaded:
            frame.inputs = {name: detector.session.upload(x) for name, x in frame.inputs.items()}
            frame.is_uploaded = True
        return frame.inputs

    def start(frame: Frame | None) -> tuple[Frame, list[Any]] | None:
        return (frame, detector.session.run_on_device(upload(frame))) if frame else None

    running = start(feed.take())
    while running:
        frame, outputs = running
        if following := feed.peek():  # a newer one may yet take its place
            upload(following)
        found = detector.decode(outputs, frame.image, threshold)
        running = start(feed.take(wait=False))  # a finished frame never waits for the next
        yield frame, found
        running = running or start(feed.take())


def write_text(
    image: Image, text: str, corner: tuple[int, int], colour: tuple[int, int, int], taken: list[Any]
) -> None:
    """Above `corner`, or as little lower as avoids the rectangles that are `taken`."""
    scale = max(0.45, max(image.shape) / 1400)
    (width, ascent), descent = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
    width, height = width + 4, ascent + descent + 2
    left, top = max(min(corner[0], image.shape[1] - width), 0), max(corner[1] - height, 0)
    while any(x < left + width and left < x + w and abs(y - top) < height for x, y, w in taken):
        top += height
    taken.append((left, top, width))
    cv2.rectangle(image, (left, top), (left + width, top + height), colour, -1)
    origin = (left + 2, top + ascent + 1)
    cv2.putText(image, text, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, (0, 0, 0), 1, cv2.LINE_AA)


def draw(image: Image, found: list[Detection], caption: str) -> None:
    colours = [COLOURS[zlib.crc32(each.label.encode()) % len(COLOURS)] for each in found]
    for each, colour in zip(found, colours):
        cv2.rectangle(image, each.box[:2], each.box[2:], colour, 2)
    taken: list[Any] = []
    if caption:
        write_text(image, caption, (0, 0), (255, 255, 255), taken)
    for each, colour in zip(found, colours):
        write_text(image, f"{each.label} {each.score:.0%}", each.box[:2], colour, taken)


class Output:
    """A picture, a folder or a video, like the source."""

    def __init__(self, path: Path, source: Source) -> None:
        self.path, self.source = path, source
        self.video: Any = None
        if source.is_single and not cv2.haveImageWriter(str(path)):
            raise ValueError(f"{path} does not end in a picture's format, such as .png")
        if not source.is_single and not source.rate:
            path.mkdir(parents=True, exist_ok=True)

    def write(self, frame: Frame, repeats: int) -> None:
        if not self.source.rate:
            path = self.path if self.source.is_single else self.path / frame.name
            if not cv2.imwrite(str(path), frame.image):
                raise OSError(f"cannot write {path}")
            return
        if not self.video:
            codec, size = cv2.VideoWriter.fourcc(*"mp4v"), frame.image.shape[1::-1]
            self.video = cv2.VideoWriter(str(self.path.resolve()), codec, self.source.rate, size)
            if not self.video.isOpened():
                raise OSError(f"cannot write {self.path}")
        for _ in range(repeats):  # in place of dropped frames, so that it plays at its speed
            self.video.write(frame.image)

    def close(self) -> None:
        if self.video:
            self.video.release()


def warmed(detector: Detector, source: Source) -> Iterator[Frame]:
    """A stream's frames, after its first has compiled and tuned the kernels."""
    first = next(source.frames, None)
    if not first:
        raise OSError("the source gives no frames")
    for _ in range(WARM_RUNS if source.rate else 0):
        detector.session.run(None, detector.prepare(first.image))
    return itertools.chain([first], source.frames)


def run(options: argparse.Namespace) -> None:
    source = Source(options.source, options.every_frame)
    if options.output and options.output.resolve() == Path(options.source).resolve():
        raise ValueError("the output would overwrite the source")
    output = Output(options.output, source) if options.output else None
    detector = Detector(options.model, options.device, options.float16, options.size)
    print(f"on {detector.session.device.id}: {detector.session.report}", file=sys.stderr)
    feed = Feed(warmed(detector, source), source.is_live, detector.prepare)
    start, count, written = time.monotonic(), 0, 0
    recent = deque([start], maxlen=30)
    try:
        for count, (frame, found) in enumerate(detect(detector, feed, options.threshold), 1):
            print(f"{frame.name}: " + ", ".join(f"{each.label} {each.score:.2f}" for each in found))
            recent.append(time.monotonic())
            rate = (len(recent) - 1) / (recent[-1] - recent[0])
            draw(frame.image, found, f"{rate:.1f} frames/s" if source.rate else "")
            if output:
                output.write(frame, frame.number + 1 - written)
                written = frame.number + 1
            if options.show:
                cv2.imshow("anydnn", frame.image)
                if cv2.waitKey(1 if source.rate else 0) in (27, ord("q")):
                    break
    except KeyboardInterrupt:
        pass
    finally:
        feed.close()
        if output:
            output.close()
    rate = count / (time.monotonic() - start)
    print(f"{count} frames, {rate:.1f} frames/s, {feed.dropped} dropped", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a picture, a folder, a video, or a camera's number")
    parser.add_argument("-o", "--output", type=Path, help="a picture, folder or video to write")
    parser.add_argument("--show", action="store_true", help="in a window; q or Esc closes it")
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, help="a name on Hugging Face, or a folder"
    )
    parser.add_argument("--device", help="one that `anydnn devices` lists")
    parser.add_argument("--float16", action="store_true")
    parser.add_argument("--size", type=int, help="of the shorter side that the network sees")
    parser.add_argument("--threshold", type=float, help="the least score; 0.5, or 0.9 for DETR")
    parser.add_argument("--every-frame", action="store_true", help="of a video, at any speed")
    try:
        run(parser.parse_args())
    except Exception as error:  # noqa: BLE001 - the hub, OpenCV and the runtime share no base class
        sys.exit(f"detect.py: {error}")


if __name__ == "__main__":
    main()
