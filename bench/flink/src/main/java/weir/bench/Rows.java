package weir.bench;

import static weir.bench.Layout.bigint;
import static weir.bench.Layout.real;
import static weir.bench.Layout.text;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import org.apache.hadoop.hbase.client.Put;

/** The rows that weir writes, for events whose keys need no escaping. */
final class Rows {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final byte[][] ODS = Layout.names("""
      observedTime body sourceTime sourcePrincipals locationIpAddress locationIpv6 locationIsp locationDomain
      locationElevation locationLatitude locationLongitude locationZipcode locationTimezone locationCity
      locationRegion locationCountry attributes id type principal eventTime value observedAt extra""");
  private static final byte[][] DWS = Layout.names("""
      updateTime count avg max min variance matches matchesVersion principals type windowStart windowEnd
      valueCount sum closed revision""");

  private Rows() {}

  static Put ods(Layout layout, Event event) throws IOException {
    Event.Location at = event.source.location;
    String principal = event.source.principals[0];
    String time = textTime(event.source.time);
    String key = Long.toString(1000 + event.source.time % 1000).substring(1) + time + ':' + principal + ':' + event.type
        + ':' + at.country + ':' + at.region.replace(' ', '_') + ':' + at.city.replace(' ', '_');
    return layout.put(key, ODS, new byte[][] {
      text(textTime(event.observedTime)), text(event.body), text(time), text(String.join("|", event.source.principals)),
      text(at.ipAddress), text(at.ipv6 ? "1" : "0"), text(at.isp), text(at.domain), text(at.elevation), text(at.latitude),
      text(at.longitude), text(at.zipcode), text(at.timezone), text(at.city), text(at.region), text(at.country),
      JSON.writeValueAsBytes(event.attributes), text(event.id), text(event.type), text(principal),
      bigint(event.source.time), real(Double.parseDouble(event.body)), bigint(event.observedTime), null
    });
  }

  static Put dws(Layout layout, Window window) {
    String[] key = window.key.split(":");
    return layout.put(textTime(window.start).substring(0, 10) + ':' + window.key, DWS, new byte[][] {
      text(textTime(System.currentTimeMillis())), bigint(window.count), real(window.mean), real(window.max),
      real(window.min), real(window.squares / window.count), null, null, text(key[0]), text(key[1]),
      bigint(window.start), bigint(window.end), bigint(window.count), real(window.sum), bigint(1), bigint(0)
    });
  }

  /** yyMMddHHmmss, without the cost of a formatter. The leading 1 keeps a year's leading zero. */
  private static String textTime(long millis) {
    LocalDateTime time = LocalDateTime.ofEpochSecond(millis / 1000, 0, ZoneOffset.UTC);
    long date = (100 + time.getYear() % 100) * 10_000L + time.getMonthValue() * 100 + time.getDayOfMonth();
    return Long.toString(date * 1_000_000 + time.getHour() * 10_000 + time.getMinute() * 100 + time.getSecond()).substring(1);
  }
}
