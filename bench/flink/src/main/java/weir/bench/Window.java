package weir.bench;

import org.apache.flink.api.common.functions.AggregateFunction;

/** One key's aggregate over one window, kept up to date by Welford's method. */
public class Window {
  public String key;
  public long start;
  public long end;
  public long count;
  public double sum;
  public double mean;
  public double squares;
  public double min = Double.POSITIVE_INFINITY;
  public double max = Double.NEGATIVE_INFINITY;

  static class Aggregate implements AggregateFunction<Reading, Window, Window> {
    @Override
    public Window createAccumulator() {
      return new Window();
    }

    @Override
    public Window add(Reading reading, Window window) {
      double step = reading.value - window.mean;
      window.count++;
      window.sum += reading.value;
      window.mean += step / window.count;
      window.squares += step * (reading.value - window.mean);
      window.min = Math.min(window.min, reading.value);
      window.max = Math.max(window.max, reading.value);
      return window;
    }

    @Override
    public Window getResult(Window window) {
      return window;
    }

    @Override
    public Window merge(Window one, Window other) {
      throw new UnsupportedOperationException("tumbling windows are never merged");
    }
  }
}
