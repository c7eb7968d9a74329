package weir.bench;

import java.util.Map;

/** An event as Jackson reads it. */
public class Event {
  public String id;
  public String type;
  public long observedTime;
  public String body;
  public Source source;
  public Map<String, String> attributes;

  public static class Source {
    public long time;
    public String[] principals;
    public Location location;
  }

  public static class Location {
    public String ipAddress;
    public boolean ipv6;
    public String isp;
    public String domain;
    public String elevation;
    public String latitude;
    public String longitude;
    public String timezone;
    public String zipcode;
    public String city;
    public String region;
    public String country;
  }
}
