package java.ajaxtrace;

/** OkHttp's callbacks. A call that ends submits the next, so only its maker is evidence. */
@Integration(packages = "okhttp3.")
final class OkHttp {
    OkHttp(Integrations all) {
        all.library("OkHttp", "okhttp3/OkHttpClient", "the requests of OkHttp's callbacks")
                .newVariant()
                .add(all.tasks.making("okhttp3/internal/connection/RealCall$AsyncCall")
                        .or("okhttp3/RealCall$AsyncCall", "<init>", "("));
    }
}
