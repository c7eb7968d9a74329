import java.io.IOException;
import java.util.List;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.ServerName;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.security.access.Permission;
import org.apache.hadoop.hbase.security.access.UserPermission;

/** What an operator does to HBase beside a run. Each command returns when it has been carried out. */
public class Admin {
  public static void main(String[] arguments) throws Exception {
    var settings = HBaseConfiguration.create();
    settings.set("hbase.zookeeper.property.clientPort", arguments[0]);
    try (Connection hbase = ConnectionFactory.createConnection(settings)) {
      switch (arguments[1]) {
        case "split" -> split(hbase, TableName.valueOf(arguments[2]));
        case "move" -> move(hbase, TableName.valueOf(arguments[2]));
        case "grant" -> grant(hbase, arguments[2], arguments[3]);
        default -> throw new IllegalArgumentException("no such command: " + arguments[1]);
      }
    }
    System.exit(0);
  }

  /** Splits each region at the middle of its first rows, and prints how many regions there then are. */
  private static void split(Connection hbase, TableName table) throws Exception {
    var admin = hbase.getAdmin();
    for (var region : admin.getRegions(table)) {
      var scan = new Scan().withStartRow(region.getStartKey()).withStopRow(region.getEndKey());
      try (var scanner = hbase.getTable(table).getScanner(scan)) {
        var rows = scanner.next(1000);
        if (rows.length > 1) {
          admin.splitRegionAsync(region.getRegionName(), rows[rows.length / 2].getRow()).get();
        }
      }
    }
    System.out.println(admin.getRegions(table).size());
  }

  /** Prints how many regions it has moved. */
  private static void move(Connection hbase, TableName table) throws IOException {
    var admin = hbase.getAdmin();
    List<ServerName> servers = List.copyOf(admin.getRegionServers());
    int moved = 0;
    for (var location : hbase.getRegionLocator(table).getAllRegionLocations()) {
      var next = servers.get((servers.indexOf(location.getServerName()) + 1) % servers.size());
      admin.move(location.getRegion().getEncodedNameAsBytes(), next);
      moved += next.equals(location.getServerName()) ? 0 : 1;
    }
    System.out.println(moved);
  }

  private static void grant(Connection hbase, String users, String namespaces) throws IOException {
    for (var namespace : namespaces.split(",")) {
      var permission = Permission.newBuilder(namespace).withActions(Permission.Action.READ, Permission.Action.WRITE);
      for (var user : users.split(",")) {
        hbase.getAdmin().grant(new UserPermission(user, permission.build()), true);
      }
    }
  }
}
