package weir.bench;

import java.nio.ByteBuffer;
import java.util.Arrays;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.util.Bytes;

/** How a row's columns become cells that Phoenix reads. A null column is SQL's NULL. */
enum Layout {
  /** A cell per column, as Flink's HBase connector writes. */
  COLUMNS {
    @Override
    Put put(String key, byte[][] names, byte[][] columns) {
      Put put = new Put(Bytes.toBytes(key), true).addColumn(FAMILY, NAMED_MARK, MARK);
      for (int column = 0; column < columns.length; column++) {
        if (columns[column] != null) {
          put.addColumn(FAMILY, names[column], columns[column]);
        }
      }
      return put;
    }
  },

  /** Phoenix's single-cell array, for rows under 32 KiB. */
  PACKED {
    @Override
    Put put(String key, byte[][] names, byte[][] columns) {
      int length = MARK.length;
      for (byte[] column : columns) {
        length += column == null ? 0 : column.length;
      }
      int elements = columns.length + 1;
      ByteBuffer array = ByteBuffer.allocate(length + elements * Short.BYTES + 2 * Integer.BYTES + 1).put(MARK);
      for (int column = 0; column < columns.length; column++) {
        int start = array.position();
        array.putShort(length + (column + 1) * Short.BYTES, (short) (columns[column] == null ? -start : start));
        if (columns[column] != null) {
          array.put(columns[column]);
        }
      }
      array.position(length + elements * Short.BYTES).putInt(length).putInt(elements).put(ARRAY_FORMAT);
      return new Put(Bytes.toBytes(key), true).addColumn(FAMILY, PACKED_MARK, MARK).addColumn(FAMILY, ARRAY, array.array());
    }
  };

  private static final byte[] FAMILY = text("info");
  private static final byte[] MARK = text("x");
  private static final byte[] NAMED_MARK = text("_0");
  private static final byte[] PACKED_MARK = new byte[4];
  private static final byte[] ARRAY = text("1");
  private static final byte ARRAY_FORMAT = 3;

  abstract Put put(String key, byte[][] names, byte[][] columns);

  static byte[][] names(String spaced) {
    return Arrays.stream(spaced.strip().split("\\s+")).map(Layout::text).toArray(byte[][]::new);
  }

  static byte[] text(String value) {
    return value == null ? null : Bytes.toBytes(value);
  }

  static byte[] bigint(long value) {
    return Bytes.toBytes(value ^ Long.MIN_VALUE);
  }

  static byte[] real(double value) {
    long bits = Double.doubleToLongBits(value + 0.0);
    return Bytes.toBytes((bits < 0 ? ~bits : bits ^ Long.MIN_VALUE) + 1);
  }
}
