package weir.bench;

import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

/** Prints "started" at a job's first event and "finished" at its last flush, so that deployment is not measured. */
class Span {
  private final AtomicBoolean started = new AtomicBoolean();
  private final AtomicInteger sinks;

  Span(int sinks) {
    this.sinks = new AtomicInteger(sinks);
  }

  void eventRead() {
    if (!started.get() && !started.getAndSet(true)) {
      System.out.println("started");
    }
  }

  void sinkFinished() {
    if (sinks.decrementAndGet() == 0) {
      System.out.println("finished");
    }
  }
}
