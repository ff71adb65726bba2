<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars of an IoTDB server, for scripts/fetch-servers. Nothing is built from this file. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>edgespool</groupId>
  <artifactId>iotdb-for-tests</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <properties>
    <iotdb.version>2.0.12</iotdb.version>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.iotdb</groupId>
      <artifactId>iotdb-server</artifactId>
      <version>${iotdb.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.iotdb</groupId>
      <artifactId>iotdb-confignode</artifactId>
      <version>${iotdb.version}</version>
    </dependency>
  </dependencies>
</project>
