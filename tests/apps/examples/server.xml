<?xml version="1.0" encoding="UTF-8"?>
<!-- Serves Debian's tomcat10-examples on the loopback address, with no shutdown port. -->
<Server port="-1">
  <Service name="Catalina">
    <Connector address="127.0.0.1" port="${port}"/>
    <Engine name="Catalina" defaultHost="localhost">
      <Host name="localhost" appBase="conf" autoDeploy="false" deployOnStartup="false">
        <Context path="/examples" docBase="/usr/share/tomcat10-examples/examples">
          <Resources allowLinking="true"/>
        </Context>
      </Host>
    </Engine>
  </Service>
</Server>
