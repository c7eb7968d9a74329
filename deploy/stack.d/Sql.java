import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import java.io.BufferedReader;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;

/**
 * Answers each SQL statement on standard input, as soon as it is complete, with one line:
 * {"rows": [...]} or {"error": "..."}. Exits 1 if any failed.
 */
public class Sql {
  private static final Gson JSON =
      new GsonBuilder().disableHtmlEscaping().serializeNulls().serializeSpecialFloatingPointValues().create();

  public static void main(String[] arguments) throws IOException {
    boolean lineIsStatement = List.of(arguments).contains("--lines");
    // The driver's warnings would drown the answers.
    PrintStream terminal = System.err;
    String log = System.getProperty("weir.log");
    System.setErr(new PrintStream(new FileOutputStream(log, true), true));

    boolean succeeded = true;
    try (Connection phoenix = connect(arguments[0])) {
      var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
      var script = new Script();
      for (String line = input.readLine(); line != null; line = input.readLine()) {
        for (String statement : lineIsStatement ? List.of(line.replaceFirst(";\\s*$", "")) : script.add(line)) {
          succeeded &= answer(phoenix, statement);
        }
      }
      for (String statement : script.end()) {
        succeeded &= answer(phoenix, statement);
      }
    } catch (SQLException error) {
      terminal.println("stack: the connection to Phoenix failed: " + error.getMessage() + ". See " + log + ".");
      succeeded = false;
    }
    // The driver leaves threads behind.
    System.exit(succeeded ? 0 : 1);
  }

  private static Connection connect(String zookeeperPort) throws SQLException {
    var settings = new Properties();
    settings.setProperty("phoenix.schema.isNamespaceMappingEnabled", "true");
    Connection phoenix = DriverManager.getConnection("jdbc:phoenix:127.0.0.1:" + zookeeperPort, settings);
    phoenix.setAutoCommit(true);
    return phoenix;
  }

  private static boolean answer(Connection phoenix, String sql) {
    try (Statement statement = phoenix.createStatement()) {
      System.out.println(JSON.toJson(Map.of("rows", statement.execute(sql) ? rows(statement.getResultSet()) : List.of())));
      return true;
    } catch (SQLException | RuntimeException error) {
      System.out.println(JSON.toJson(Map.of("error", error.toString())));
      return false;
    }
  }

  private static List<Map<String, Object>> rows(ResultSet result) throws SQLException {
    List<Map<String, Object>> rows = new ArrayList<>();
    var shape = result.getMetaData();
    while (result.next()) {
      Map<String, Object> row = new LinkedHashMap<>();
      for (int column = 1; column <= shape.getColumnCount(); column++) {
        row.put(shape.getColumnLabel(column), result.getObject(column));
      }
      rows.add(row);
    }
    return rows;
  }

  /** Cuts lines into statements at each semicolon, and drops "--" comments. Quoted text is left alone. */
  private static class Script {
    private final StringBuilder pending = new StringBuilder();
    private char openQuote;

    List<String> add(String line) {
      List<String> complete = new ArrayList<>();
      for (int at = 0; at < line.length() && (openQuote != 0 || !line.startsWith("--", at)); at++) {
        char letter = line.charAt(at);
        if (openQuote == 0 && letter == ';') {
          complete.addAll(end());
          continue;
        }
        pending.append(letter);
        if (openQuote == '\'' && letter == '\\' && at + 1 < line.length()) {
          pending.append(line.charAt(++at));
        } else if (letter == openQuote) {
          openQuote = 0;
        } else if (openQuote == 0 && (letter == '\'' || letter == '"')) {
          openQuote = letter;
        }
      }
      pending.append('\n');
      return complete;
    }

    /** The statement so far, unless it is blank. */
    List<String> end() {
      String statement = pending.toString().strip();
      pending.setLength(0);
      return statement.isEmpty() ? List.of() : List.of(statement);
    }
  }
}
