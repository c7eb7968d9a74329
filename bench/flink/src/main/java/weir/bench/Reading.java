package weir.bench;

/** The part of an event that crosses the shuffle. */
public class Reading {
  /** "principal:type". */
  public String key;

  public double value;
}
