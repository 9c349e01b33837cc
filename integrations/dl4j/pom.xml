<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>anydnn</groupId>
  <artifactId>anydnn-dl4j</artifactId>
  <version>0.1.0</version>
  <description>Trains and runs Deeplearning4j's networks on any GPU, through anydnn.</description>
  <licenses>
    <license>
      <name>MIT OR Apache-2.0</name>
    </license>
  </licenses>

  <properties>
    <maven.compiler.release>11</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <!-- Where `./dev build anydnn` has put the library. -->
    <anydnn.build>${project.basedir}/../../build</anydnn.build>
    <anydnn.headers>${project.basedir}/../../include</anydnn.headers>
    <bindings>${project.build.directory}/generated-sources/javacpp</bindings>
    <natives>${project.build.outputDirectory}/anydnn/dl4j/capi/linux-x86_64</natives>
    <dl4j.version>1.0.0-M2.1</dl4j.version>
    <!-- The release that ND4J brings: a program can hold only one. -->
    <javacpp.version>1.5.7</javacpp.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.deeplearning4j</groupId>
      <artifactId>deeplearning4j-nn</artifactId>
      <version>${dl4j.version}</version>
    </dependency>
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>javacpp</artifactId>
      <version>${javacpp.version}</version>
    </dependency>
    <!-- This loads the system's libgcc_s before OpenBLAS can load its own, which is too old for the
         library. Some JVMs, such as Temurin, load none themselves. -->
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>javacpp</artifactId>
      <version>${javacpp.version}</version>
      <classifier>linux-x86_64</classifier>
      <scope>runtime</scope>
    </dependency>

    <!-- ND4J's CPU back end. Users have their own. -->
    <dependency>
      <groupId>org.nd4j</groupId>
      <artifactId>nd4j-native</artifactId>
      <version>${dl4j.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.nd4j</groupId>
      <artifactId>nd4j-native</artifactId>
      <version>${dl4j.version}</version>
      <classifier>linux-x86_64</classifier>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>openblas</artifactId>
      <version>0.3.19-${javacpp.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>openblas</artifactId>
      <version>0.3.19-${javacpp.version}</version>
      <classifier>linux-x86_64</classifier>
      <scope>test</scope>
    </dependency>

    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <version>5.14.5</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <directory>${anydnn.build}/dl4j</directory>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.14.1</version>
        <executions>
          <execution>
            <id>header</id>
            <phase>generate-sources</phase>
            <goals>
              <goal>compile</goal>
            </goals>
            <configuration>
              <includes>
                <include>anydnn/dl4j/capi/Header.java</include>
              </includes>
            </configuration>
          </execution>
        </executions>
      </plugin>

      <plugin>
        <groupId>org.codehaus.mojo</groupId>
        <artifactId>exec-maven-plugin</artifactId>
        <version>3.6.3</version>
        <executions>
          <execution>
            <id>bundle</id>
            <phase>process-resources</phase>
            <goals>
              <goal>exec</goal>
            </goals>
            <configuration>
              <executable>cmake</executable>
              <arguments>
                <argument>-DBUILD=${anydnn.build}</argument>
                <argument>-DJAR=${project.build.outputDirectory}</argument>
                <argument>-P</argument>
                <argument>bundle.cmake</argument>
              </arguments>
              <outputFile>${project.build.directory}/bundle.log</outputFile>
            </configuration>
          </execution>
        </executions>
      </plugin>

      <plugin>
        <groupId>org.bytedeco</groupId>
        <artifactId>javacpp</artifactId>
        <version>${javacpp.version}</version>
        <configuration>
          <classPath>${project.build.outputDirectory}</classPath>
          <includePath>${anydnn.headers}</includePath>
        </configuration>
        <executions>
          <execution>
            <id>bindings</id>
            <phase>generate-sources</phase>
            <goals>
              <goal>parse</goal>
            </goals>
            <configuration>
              <classOrPackageName>anydnn.dl4j.capi.Header</classOrPackageName>
              <outputDirectory>${bindings}</outputDirectory>
              <targetDirectory>${bindings}</targetDirectory>
            </configuration>
          </execution>
          <execution>
            <id>jni</id>
            <phase>process-classes</phase>
            <goals>
              <goal>build</goal>
            </goals>
            <configuration>
              <classOrPackageName>anydnn.dl4j.capi.Capi</classOrPackageName>
              <linkPath>${natives}</linkPath>
              <!-- The jar must not remember the folder that it was built in. -->
              <propertyKeysAndValues>
                <property>
                  <name>platform.linkpath.prefix2</name>
                  <value>-L</value>
                </property>
              </propertyKeysAndValues>
              <compilerOptions>
                <compilerOption>-O1</compilerOption>
              </compilerOptions>
            </configuration>
          </execution>
        </executions>
      </plugin>

      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <dependencies>
          <dependency>
            <groupId>com.puppycrawl.tools</groupId>
            <artifactId>checkstyle</artifactId>
            <version>12.3.1</version>
          </dependency>
        </dependencies>
        <configuration>
          <configLocation>google_checks.xml</configLocation>
          <violationSeverity>warning</violationSeverity>
          <!-- A method whose name says it all gets no comment. -->
          <violationIgnore>MissingJavadocMethod</violationIgnore>
          <sourceDirectories>
            <sourceDirectory>src</sourceDirectory>
            <sourceDirectory>../../examples/dl4j/src</sourceDirectory>
          </sourceDirectories>
        </configuration>
      </plugin>

      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.3.1</version>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.5.4</version>
        <configuration>
          <!-- Short runs are quickest without the optimising compiler. -->
          <argLine>-XX:TieredStopAtLevel=1 -XX:+UseSerialGC</argLine>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.4.2</version>
      </plugin>
      <plugin>
        <artifactId>maven-install-plugin</artifactId>
        <version>3.1.4</version>
      </plugin>
    </plugins>
  </build>
</project>
