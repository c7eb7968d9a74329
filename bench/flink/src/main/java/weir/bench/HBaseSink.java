package weir.bench;

import java.io.IOException;
import java.io.Serializable;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.BufferedMutator;
import org.apache.hadoop.hbase.client.Put;

/** Writes to a BufferedMutator, with the WAL on, and flushes it at each checkpoint, as Flink's HBase connector does. */
class HBaseSink<T> implements Sink<T> {
  interface Encoder<T> extends Serializable {
    Put encode(T element) throws IOException;
  }

  private final String table;
  private final Encoder<T> encoder;

  HBaseSink(String table, Encoder<T> encoder) {
    this.table = table;
    this.encoder = encoder;
  }

  @Override
  public SinkWriter<T> createWriter(WriterInitContext context) throws IOException {
    BufferedMutator mutator = Main.hbase.getBufferedMutator(TableName.valueOf(table));
    return new SinkWriter<>() {
      @Override
      public void write(T element, Context context) throws IOException {
        mutator.mutate(encoder.encode(element));
      }

      @Override
      public void flush(boolean endOfInput) throws IOException {
        mutator.flush();
        if (endOfInput) {
          Main.span.sinkFinished();
        }
      }

      @Override
      public void close() throws IOException {
        mutator.close();
      }
    };
  }
}
