<!-- The class path of HBase, its Thrift gateway and Phoenix's JDBC driver. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>weir</groupId>
  <artifactId>stack-hbase</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <properties>
    <hbase.version>2.6.1</hbase.version>
    <hbase.build>${hbase.version}-hadoop3</hbase.build>
    <phoenix.version>5.2.1</phoenix.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.hbase</groupId>
      <artifactId>hbase-server</artifactId>
      <version>${hbase.build}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hbase</groupId>
      <artifactId>hbase-endpoint</artifactId>
      <version>${hbase.build}</version>
    </dependency>
    <!-- The gateway is built for Hadoop 2, so it comes without its dependencies. -->
    <dependency>
      <groupId>org.apache.hbase</groupId>
      <artifactId>hbase-thrift</artifactId>
      <version>${hbase.version}</version>
      <exclusions>
        <exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.thrift</groupId>
      <artifactId>libthrift</artifactId>
      <version>0.14.1</version>
      <exclusions>
        <exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
    <!-- HBase has a newer release of the metrics library. -->
    <dependency>
      <groupId>org.apache.phoenix</groupId>
      <artifactId>phoenix-core-server</artifactId>
      <version>${phoenix.version}</version>
      <exclusions>
        <exclusion><groupId>com.codahale.metrics</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.phoenix</groupId>
      <artifactId>phoenix-hbase-compat-2.6.0</artifactId>
      <version>${phoenix.version}</version>
      <exclusions>
        <exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
  </dependencies>

  <dependencyManagement>
    <dependencies>
      <!-- Phoenix works only if every module of HBase is the Hadoop 3 build. -->
      <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-asyncfs</artifactId><version>${hbase.build}</version></dependency>
      <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-client</artifactId><version>${hbase.build}</version></dependency>
      <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-common</artifactId><version>${hbase.build}</version></dependency>
      <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-hadoop-compat</artifactId><version>${hbase.build}</version></dependency>
      <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-hadoop2-compat</artifactId><version>${hbase.build}</version></dependency>
      <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-http</artifactId><version>${hbase.build}</version></dependency>
      <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-logging</artifactId><version>${hbase.build}</version></dependency>
      <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-mapreduce</artifactId><version>${hbase.build}</version></dependency>
      <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-metrics</artifactId><version>${hbase.build}</version></dependency>
      <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-metrics-api</artifactId><version>${hbase.build}</version></dependency>
      <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-procedure</artifactId><version>${hbase.build}</version></dependency>
      <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-protocol</artifactId><version>${hbase.build}</version></dependency>
      <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-protocol-shaded</artifactId><version>${hbase.build}</version></dependency>
      <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-replication</artifactId><version>${hbase.build}</version></dependency>
      <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-zookeeper</artifactId><version>${hbase.build}</version></dependency>
      <!-- HBase names a range of versions, which would send Maven to snapshot repositories. -->
      <dependency><groupId>org.glassfish</groupId><artifactId>javax.el</artifactId><version>3.0.1-b12</version></dependency>
    </dependencies>
  </dependencyManagement>
</project>
