package anydnn.dl4j;

/** A failure in the native library, such as a missing device or a lack of memory. */
public final class AnydnnException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  public AnydnnException(String message) {
    super(message);
  }
}
