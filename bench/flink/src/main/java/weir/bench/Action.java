package weir.bench;

/** The part of an account's event that crosses the shuffle, and that a partial match holds. */
public class Action {
  public String account;
  public String type;
  public long time;
  public boolean failed;
  public double value;
}
