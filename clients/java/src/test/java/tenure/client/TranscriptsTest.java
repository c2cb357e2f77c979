package tenure.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import com.google.protobuf.Message;
import io.grpc.Status;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import tenure.client.SeatState.Mode;
import tenure.v1.Join;
import tenure.v1.SessionRequest;
import tenure.v1.SessionResponse;
import tenure.v1.WatchResponse;

/** Replays the transcripts that all clients share. Their README describes each line. */
class TranscriptsTest {
  private static final Path FILE = Path.of("../../tests/suites/transcripts/transcripts.txt");

  private final List<String> outputs = new ArrayList<>();
  private Session.Config config;
  private Session session;
  private Watch watch;

  @Test
  void everyStepGivesWhatTheRustClientGives() throws IOException {
    List<String> lines = Files.readAllLines(FILE);
    int steps = 0;
    for (int next = 0; next < lines.size(); ) {
      String[] words = lines.get(next++).split(" ");
      String where = "line " + next;
      if (!words[0].equals(">")) {
        begin(words);
        continue;
      }
      List<String> expected = new ArrayList<>();
      while (next < lines.size() && lines.get(next).startsWith("< ")) {
        expected.add(lines.get(next++).substring(2));
      }
      outputs.clear();
      String[] input = Arrays.copyOfRange(words, 2, words.length);
      if (session != null) {
        stepSession(number(words[1]), input);
      } else {
        stepWatch(number(words[1]), input);
      }
      assertEquals(expected, outputs, where);
      steps++;
    }
    assertTrue(steps > 1000, steps + " steps");
  }

  private void begin(String[] words) {
    config =
        new Session.Config(
            small(words[1]),
            given(words[6]),
            words[2],
            number(words[3]),
            number(words[4]),
            bytes(words[5]));
    session = words[0].equals("session") ? new Session(config) : null;
    watch = new Watch(config);
  }

  private void stepSession(long now, String[] in) throws IOException {
    switch (in[0]) {
      case "addresses" -> session.link.setAddresses(addresses(in));
      case "start" -> session.start(now);
      case "enter" -> {
        Mode mode = in[1].equals("latch") ? Mode.LATCH : Mode.TERM;
        outputs.add("key " + session.enter(now, Join.parseFrom(bytes(in[2])), mode));
      }
      case "publish" -> {
        var error = session.publish(now, number(in[1]), Objects.toString(given(in[2]), ""));
        if (error != null) {
          outputs.add("error " + code(error));
        }
      }
      case "resign" -> session.resign(now, number(in[1]));
      case "fail" -> session.seats.sets.fail(number(in[1]));
      case "hold" -> session.hold(now, number(in[1])).ifPresent(it -> outputs.add("held " + it));
      case "release" -> session.release(now, number(in[1]), number(in[2]));
      case "listened" -> session.listenersReturned(now, number(in[1]), number(in[2]));
      case "close" -> session.close(now);
      case "learn" -> session.learnCluster(in[1]);
      case "timeout" -> session.handleTimeout(now);
      case "response" ->
          session.handleResponse(now, small(in[1]), SessionResponse.parseFrom(bytes(in[2])));
      case "end" -> session.handleEnd(now, small(in[1]), error(in[2]));
      case "note" -> session.noteAnswer(now, address(in[1]), error(in[2]));
      case "open" ->
          request(SessionRequest.newBuilder().setOpen(session.open(now, small(in[1]))).build());
      case "poll" -> request(session.pollRequest(now));
      default -> throw new IllegalArgumentException(in[0]);
    }
    orders(session.link);
    session.seats.notices.forEach(notice -> outputs.add(notice.key() + " " + notice(notice)));
    session.seats.notices.clear();
    outputs.add(state(now));
  }

  private String state(long now) {
    var refusals =
        session.seats.byKey.values().stream()
            .filter(seat -> !seat.isDismissed)
            .map(seat -> seat.refusal);
    long deadline = session.deadline;
    String state =
        String.join(
            " ",
            "state",
            time(session.pollTimeout()),
            deadline == 0 ? "-" : time(deadline),
            Objects.toString(session.clusterId, "-"),
            code(session.link.trouble),
            code(refusals.filter(Objects::nonNull).findFirst().orElse(null)),
            code(session.outcome));
    long margin = deadline - config.stopMargin();
    for (long key : session.seats.byKey.keySet()) {
      if (session.token(now, key).isPresent()) {
        long yeses =
            LongStream.of(margin - 1, margin, deadline - 1, deadline)
                .filter(at -> session.token(Math.max(at, now), key).isPresent())
                .count();
        state += " " + key + ":" + session.token(now, key).getAsLong() + ":" + yeses;
      }
    }
    return state;
  }

  private void stepWatch(long now, String[] in) throws IOException {
    switch (in[0]) {
      case "addresses" -> watch.link.setAddresses(addresses(in));
      case "subscribe" -> outputs.add("key " + watch.subscribe(now, in[2], in[1].equals("prefix")));
      case "unsubscribe" -> watch.unsubscribe(number(in[1]));
      case "timeout" -> watch.handleTimeout(now);
      case "response" ->
          watch.handleResponse(now, small(in[1]), WatchResponse.parseFrom(bytes(in[2])));
      case "end" -> watch.handleEnd(now, small(in[1]), error(in[2]));
      case "poll" -> request(watch.pollRequest());
      default -> throw new IllegalArgumentException(in[0]);
    }
    orders(watch.link);
    watch.news.forEach(news -> outputs.add(news.number() + " " + news(news)));
    watch.news.clear();
    outputs.add("state " + time(watch.pollTimeout()));
  }

  private void request(Message request) {
    if (request != null) {
      String hex = HexFormat.of().formatHex(request.toByteArray());
      outputs.add("request " + (hex.isEmpty() ? "-" : hex));
    }
  }

  private void orders(Link link) {
    for (Link.Order order : link.orders) {
      if (order instanceof Link.Connect it) {
        outputs.add(
            "connect " + it.attempt() + " " + it.address().entry() + "=" + it.address().text());
      } else if (order instanceof Link.Abandon it) {
        outputs.add("abandon " + it.attempt());
      } else {
        outputs.add("warn " + code(((Link.Warn) order).cause()));
      }
    }
    link.orders.clear();
  }

  private static String notice(Notice notice) {
    String fields =
        switch (notice.kind()) {
          case OFFERED -> " " + notice.offered() + " " + notice.shard();
          case SLOT -> " " + notice.shard();
          case ELECTED -> " " + notice.token();
          case STOP -> " " + notice.token() + " " + notice.reason();
          case WARN, DISMISSED -> " " + code(notice.cause());
          default -> "";
        };
    return (notice.kind() + fields).toLowerCase(Locale.ROOT);
  }

  private static String news(Watch.News news) {
    if (news.prefix() instanceof Overview.Complete complete) {
      return "complete" + groups(complete.groups());
    } else if (news.prefix() instanceof Overview.Changed changed) {
      return "changed" + groups(changed.groups());
    }
    return news.refusal() != null ? "refused " + code(news.refusal()) : shown(news.group());
  }

  private static String groups(Map<String, Observation> groups) {
    return groups.keySet().stream()
        .map(name -> " " + name + "=" + shown(groups.get(name)))
        .collect(Collectors.joining());
  }

  private static String shown(Observation observation) {
    if (observation instanceof Observation.Led led) {
      return "led:" + led.leader().getToken();
    }
    return observation instanceof Observation.Vacant ? "vacant" : "unknown";
  }

  private static String code(TenureException error) {
    return error == null
        ? "-"
        : error == TenureException.CLOSED ? "closed" : "" + error.getCode().value();
  }

  private static TenureException error(String word) {
    if (word.startsWith("cluster:")) {
      return TenureException.mismatch("", word.substring("cluster:".length()), "", "");
    }
    return switch (word) {
      case "-" -> null;
      case "absent" -> TenureException.absent("", null);
      default -> new TenureException(Status.fromCodeValue(small(word)).getCode(), "");
    };
  }

  private static List<Address> addresses(String[] input) {
    return Arrays.stream(input).skip(1).map(TranscriptsTest::address).toList();
  }

  private static Address address(String word) {
    return new Address(small(word.split("=")[0]), word.split("=")[1]);
  }

  private static ByteString bytes(String word) {
    return ByteString.fromHex(Objects.toString(given(word), ""));
  }

  private static String time(long nanos) {
    return nanos == Durations.NEVER ? "-" : Long.toString(nanos);
  }

  private static String given(String word) {
    return word.equals("-") ? null : word;
  }

  private static long number(String word) {
    return Long.parseUnsignedLong(word);
  }

  private static int small(String word) {
    return Integer.parseInt(word);
  }
}
