package tenure.client;

import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.math.BigDecimal;
import java.net.InetAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import tenure.v1.Open;
import tenure.v1.Process;

/** What this process says of itself. */
final class Host {
  private static final boolean LINUX = System.getProperty("os.name").equals("Linux");
  private static final long PID = ProcessHandle.current().pid();

  private Host() {}

  static String defaultId() {
    try {
      // InetAddress would wait for a name server.
      String name = LINUX ? kernel("hostname") : InetAddress.getLocalHost().getHostName();
      return name + ":" + PID;
    } catch (IOException e) {
      throw new IllegalStateException("cannot find this host's name; set an id", e);
    }
  }

  /** Names this process in a stream's first message, so that its exit ends the session. */
  static void tie(Open.Builder open) {
    Process.Builder process = Process.newBuilder().setPid((int) PID);
    try {
      process
          .setPidNamespace(Files.readSymbolicLink(Path.of("/proc/self/ns/pid")).toString())
          .setBootId(kernel("random/boot_id"));
    } catch (IOException ignored) {
      // Without Linux's /proc there is only the pid, and the broker answers with a warning.
    }
    open.setProcess(process);
  }

  /** Nanoseconds since Linux started, suspend included, in steps of 10 ms; otherwise -1. */
  static long uptime() {
    // Unlike a channel, this stream also works on a thread that has been interrupted.
    try (InputStream file = new FileInputStream("/proc/uptime")) {
      String seconds = new String(file.readNBytes(64), StandardCharsets.US_ASCII).split(" ")[0];
      return new BigDecimal(seconds).movePointRight(9).longValue();
    } catch (IOException | NumberFormatException e) {
      return -1;
    }
  }

  private static String kernel(String name) throws IOException {
    return Files.readAllLines(Path.of("/proc/sys/kernel", name)).get(0);
  }
}
