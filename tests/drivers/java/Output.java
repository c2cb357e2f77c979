import io.grpc.Status;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Locale;
import tenure.client.Reason;
import tenure.client.TenureException;

/** Prints the driver's events. */
final class Output {
  private static final PrintStream OUT = new PrintStream(new FileOutputStream(FileDescriptor.out));

  private Output() {}

  static void print(Object... fields) {
    printAt(System.nanoTime(), fields);
  }

  static void printAt(long nanos, Object... fields) {
    StringBuilder line = new StringBuilder();
    for (Object field : fields) {
      String text =
          field instanceof Reason reason
              ? reason.name().toLowerCase(Locale.ROOT)
              : field.toString();
      line.append(text.isEmpty() ? "-" : text).append(' ');
    }
    OUT.writeBytes(line.append(nanos).append('\n').toString().getBytes(StandardCharsets.UTF_8));
  }

  static void error(String group, Exception error) {
    Status.Code code = Status.Code.UNKNOWN;
    if (error instanceof TenureException failure) {
      code = failure.getCode();
    } else if (error instanceof IllegalArgumentException) {
      code = Status.Code.INVALID_ARGUMENT;
    }
    print("error", group, code, String.valueOf(error.getMessage()).replaceAll("\\s+", " "));
  }
}
