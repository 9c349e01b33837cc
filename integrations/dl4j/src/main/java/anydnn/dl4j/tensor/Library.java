package anydnn.dl4j.tensor;

import anydnn.dl4j.AnydnnException;
import anydnn.dl4j.capi.Capi;
import anydnn.dl4j.capi.Header;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import org.bytedeco.javacpp.Loader;

/** Loads the native library, and turns its statuses into exceptions. */
final class Library {
  private static boolean loaded;

  private Library() {}

  /** Must come before any use of {@link Capi}. */
  static synchronized void load() {
    if (loaded) {
      return;
    }
    String platform = Loader.getPlatform();
    try {
      // The libraries that libanydnn needs must be unpacked beside it before it is opened.
      if (Loader.cacheResource(Header.class, platform + "/anydnn/") == null) {
        throw new AnydnnException("this build of anydnn-dl4j has no library for " + platform);
      }
    } catch (IOException error) {
      throw new UncheckedIOException("cannot unpack anydnn's library", error);
    }
    Loader.load(Capi.class);
    loaded = true;
  }

  static void check(int status) {
    if (status == Capi.ANYDNN_OK) {
      return;
    }
    String message = Capi.anydnn_last_error().getString(StandardCharsets.UTF_8);
    if (status == Capi.ANYDNN_INVALID_ARGUMENT || status == Capi.ANYDNN_INDEX_OUT_OF_RANGE) {
      throw new IllegalArgumentException(message);
    }
    throw new AnydnnException(message);
  }
}
