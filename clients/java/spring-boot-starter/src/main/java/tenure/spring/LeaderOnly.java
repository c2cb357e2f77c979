package tenure.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Runs a bean's method, usually a {@code @Scheduled} one, only on the group's leader, and holds the
 * term until it returns. Elsewhere the call does nothing. Inside, {@link Leadership#currentTerm}
 * gives the fencing token.
 *
 * <p>The method must return {@code void}, and be neither private, static, final nor {@code @Async}.
 * As with {@code @Transactional}, a call from within the same bean is not intercepted.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.METHOD, ElementType.ANNOTATION_TYPE})
public @interface LeaderOnly {
  /** The group, which may contain {@code ${placeholders}}. */
  String value();
}
