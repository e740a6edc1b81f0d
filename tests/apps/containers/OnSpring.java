package app;

import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.context.request.async.DeferredResult;

/** What {@link Answers} does, the way of Spring MVC. */
@RestController
@SpringBootApplication
public class OnSpring {
    @GetMapping("/ok")
    String ok() {
        return "ok";
    }

    @GetMapping("/throw")
    String fail() {
        throw new IllegalStateException("expected");
    }

    @GetMapping("/async")
    DeferredResult<ResponseEntity<String>> async() {
        return later(503);
    }

    @GetMapping("/dispatch")
    DeferredResult<ResponseEntity<String>> dispatch() {
        return later(Answers.dispatched());
    }

    @GetMapping("/timeout")
    DeferredResult<String> timeout() {
        return new DeferredResult<>(200L);
    }

    @GetMapping("/ignored")
    void ignored(HttpServletResponse response) {
        Answers.pause(200);
        response.setStatus(202);
    }

    @GetMapping("/drip")
    void drip(HttpServletResponse response, @RequestParam("drops") int drops) throws IOException {
        Answers.drip(response, drops);
    }

    private static DeferredResult<ResponseEntity<String>> later(int status) {
        DeferredResult<ResponseEntity<String>> result = new DeferredResult<>();
        Answers.later(() -> result.setResult(ResponseEntity.status(status).body("late")));
        return result;
    }

    public static void main(String[] arguments) {
        String port = SpringApplication.run(OnSpring.class, "--server.port=0", "--server.address=127.0.0.1")
                .getEnvironment()
                .getProperty("local.server.port");
        System.out.println("ready " + port);
    }
}
