package java.ajaxtrace;

import java.lang.reflect.Method;
import java.util.Iterator;
import java.util.List;
import java.util.Map;

/** Spring's routes, and the steps of its own that take a request's time. */
@Integration
final class Spring {
    private static final String MVC = "org/springframework/web/servlet/";
    private static final String FLUX = "org/springframework/web/reactive/result/";
    private static final String TRANSACTIONS = "org/springframework/transaction/support/";
    private static final String MATCHED = "org.springframework.web.reactive.function.server.RouterFunctions.matchingPattern";
    private static final String ROUTES = "Spring's routes";

    private final Getter condition = new Getter("getPatternsCondition");
    private final Getter patterns = new Getter("getPatterns");

    Spring(Integrations all) {
        addRoutes(all);
        addReplies(all.library("Spring MVC", MVC + "DispatcherServlet", "the lines of Spring's replies").newVariant());
        String manager = TRANSACTIONS + "AbstractPlatformTransactionManager";
        addTransactions(all.library("Spring's transactions", manager, "their lines").newVariant(), manager);
        String invoker = "org/springframework/data/repository/core/support/RepositoryMethodInvoker";
        all.library("Spring Data", invoker, "the lines of its repositories").newVariant().add(repositories(invoker));
    }

    private void addRoutes(Integrations all) {
        String mvc = MVC + "mvc/method/RequestMappingInfo";
        Getter values = new Getter("getPatternValues");
        Library library = all.library("Spring MVC", mvc, ROUTES + " for servlets");
        library.newVariant().add(matching(mvc, values).reads(mvc, values));
        library.newVariant().add(matching(mvc, condition, patterns).reads(mvc, condition));
        String flux = FLUX + "method/RequestMappingInfo";
        all.library("Spring WebFlux", flux, ROUTES + " in WebFlux").newVariant()
                .add(matching(flux, condition, patterns).reads(flux, condition));
        String functions = "org/springframework/web/reactive/function/server/support/RouterFunctionMapping";
        all.library("Spring WebFlux", functions, ROUTES + " of functions").newVariant().add(new Hook.Passive(ROUTES, functions, "setAttributes", "(Ljava/util/Map;") {
            @Override
            Scope enter(Track track, Object self, Object attributes, Object second) {
                Steps.route(track, ((Map<?, ?>) attributes).get(MATCHED));
                return null;
            }
        });
    }

    /** A mapping that has matched has its best pattern first. */
    private static Hook matching(String mapping, final Getter... toPatterns) {
        return new Hook.Passive(ROUTES, mapping + "HandlerMapping", "handleMatch", "(L" + mapping + ";") {
            @Override
            Scope enter(Track track, Object self, Object match, Object second) throws Exception {
                if (Steps.requestOf(track) != null) {
                    Iterator<?> all = ((Iterable<?>) Getter.follow(match, toPatterns)).iterator();
                    Steps.route(track, all.hasNext() ? all.next() : null);
                }
                return null;
            }
        };
    }

    private static void addReplies(List<Hook> hooks) {
        String writer = MVC + "mvc/method/annotation/AbstractMessageConverterMethodProcessor";
        hooks.add(new Steps.Line("serialise the reply", writer, "writeWithMessageConverters", "("));
        hooks.add(new Steps.Line("render the view", MVC + "DispatcherServlet", "render", "("));
        hooks.add(new Hook.Passive("exceptions", MVC + "DispatcherServlet", "processHandlerException", "(") {
            @Override
            Scope enter(Track track, Object self, Object thrown, Object second) {
                Life life = Steps.requestOf(track);
                if (life != null && thrown instanceof Throwable) {
                    Throws.tell(track, life.request, (Throwable) thrown);
                }
                return null;
            }
        }.sees(3));
    }

    private static void addTransactions(List<Hook> hooks, String manager) {
        hooks.add(new Steps.Line("begin transaction", manager, "startTransaction", "(").optional());
        hooks.add(ending("commit transaction", manager, "processCommit"));
        hooks.add(ending("roll back transaction", manager, "processRollback"));
    }

    /** One that only takes part in another has nothing to do. */
    private static Hook ending(String name, String manager, String method) {
        final Getter isOwn = new Getter("isNewTransaction");
        return new Steps.Line(name, manager, method, "(") {
            @Override
            Scope enter(Track track, Object self, Object status, Object second) throws Exception {
                return Tasks.isInFlow(track) && (Boolean) isOwn.get(status) ? super.enter(track, self, status, second) : null;
            }
        }.reads(TRANSACTIONS + "DefaultTransactionStatus", isOwn);
    }

    /** Each method of a repository has an invoker of its own. */
    private static Hook repositories(String invoker) {
        final Getter method = new Getter("method");
        final Identities<Integer> functions = new Identities<>("the names of some repositories");
        return new Hook.Passive("lines of a framework", invoker, "invoke", "(Ljava/lang/Class;") {
            @Override
            Scope enter(Track track, Object self, Object repository, Object second) throws Exception {
                if (!Tasks.isInFlow(track)) {
                    return null;
                }
                Integer function = functions.get(self);
                if (function == null) {
                    String name = ((Class<?>) repository).getSimpleName() + "." + ((Method) method.get(self)).getName();
                    functions.put(self, function = Names.ofStep(name));
                }
                return Steps.enter(track, function);
            }
        }.reads(invoker, method);
    }
}
