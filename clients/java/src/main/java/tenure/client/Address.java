package tenure.client;

import java.net.URI;
import java.net.URISyntaxException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Where a broker listens: at a host and port, or else at a Unix socket. */
record Address(String name, String host, int port, Path socket) {
  private static final Pattern UNIX = Pattern.compile("(?i)unix:(.+)");
  private static final Pattern TCP = Pattern.compile("(\\[[\\da-f:.]+]|[\\w.-]+):(\\d{1,5})");
  private static final Pattern LOOPBACK = Pattern.compile("localhost|\\[::1]|127(\\.\\d{1,3}){3}");

  static List<Address> parseAll(String list) {
    List<Address> addresses =
        Arrays.stream(list.split(","))
            .filter(name -> !name.isBlank())
            .map(name -> parse(name.strip()))
            .toList();
    Checks.require(!addresses.isEmpty(), "the list of brokers is empty");
    return addresses;
  }

  private static Address parse(String name) {
    Matcher unix = UNIX.matcher(name);
    if (unix.matches()) {
      return new Address(name, null, 0, Path.of(unix.group(1)));
    }
    Matcher tcp = TCP.matcher(name.toLowerCase(Locale.ROOT));
    int port = tcp.matches() ? Integer.parseInt(tcp.group(2)) : 0;
    Checks.require(
        port >= 1 && port <= 65535,
        "the broker \"" + name + "\" is neither HOST:PORT nor unix:PATH");
    try {
      // gRPC makes the same check, but only when it connects.
      new URI("//" + name).parseServerAuthority();
    } catch (URISyntaxException e) {
      throw new IllegalArgumentException("gRPC cannot use this host: " + e.getMessage(), e);
    }
    return new Address(name, tcp.group(1), port, null);
  }

  boolean isLocal() {
    return socket != null || LOOPBACK.matcher(host).matches();
  }
}
