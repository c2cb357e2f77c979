package tenure.spring;

import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.framework.autoproxy.AbstractBeanFactoryAwareAdvisingPostProcessor;
import org.springframework.aop.support.AopUtils;
import org.springframework.aop.support.DefaultPointcutAdvisor;
import org.springframework.aop.support.annotation.AnnotationMatchingPointcut;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.context.EmbeddedValueResolverAware;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.scheduling.annotation.Async;
import org.springframework.util.Assert;
import org.springframework.util.ReflectionUtils;
import org.springframework.util.StringValueResolver;

/** Puts a proxy around each bean that has a {@link LeaderOnly} method, and joins its groups. */
@SuppressWarnings("serial")
final class LeaderOnlyPostProcessor extends AbstractBeanFactoryAwareAdvisingPostProcessor
    implements EmbeddedValueResolverAware {
  private final ObjectProvider<Leadership> leadership;
  private StringValueResolver placeholders;

  LeaderOnlyPostProcessor(ObjectProvider<Leadership> leadership) {
    this.leadership = leadership;
    var annotated = new AnnotationMatchingPointcut(null, LeaderOnly.class, true);
    advisor = new DefaultPointcutAdvisor(annotated, (MethodInterceptor) this::intercept);
    setProxyTargetClass(true);
    // The term must still be held when a transaction around the method commits.
    setBeforeExistingAdvisors(true);
    // The scheduler's own processor comes last, and must find the proxy instead of the bare bean.
    setOrder(LOWEST_PRECEDENCE - 1);
  }

  @Override
  public void setEmbeddedValueResolver(StringValueResolver resolver) {
    placeholders = resolver;
  }

  @Override
  public Object postProcessAfterInitialization(Object bean, String name) {
    Class<?> type = AopProxyUtils.ultimateTargetClass(bean);
    if (AnnotationUtils.isCandidateClass(type, LeaderOnly.class)) {
      ReflectionUtils.doWithMethods(
          type,
          method -> {
            check(AopUtils.getMostSpecificMethod(method, type), type);
            leadership.getObject().election(group(method));
          },
          method ->
              !method.isBridge() && AnnotatedElementUtils.hasAnnotation(method, LeaderOnly.class));
    }
    return super.postProcessAfterInitialization(bean, name);
  }

  /** Refuses a method that would run on every instance, or whose work would outlast the term. */
  private static void check(Method method, Class<?> type) {
    String name = "the @LeaderOnly method " + type.getName() + "." + method.getName();
    Assert.state(
        (method.getModifiers() & (Modifier.PRIVATE | Modifier.STATIC | Modifier.FINAL)) == 0,
        name + " is private, static or final, so no proxy can keep it from running");
    Assert.state(
        method.getReturnType() == void.class,
        name + " must return void, since the term is held only until it returns");
    Assert.state(
        !AnnotatedElementUtils.hasAnnotation(method, Async.class)
            && !AnnotatedElementUtils.hasAnnotation(type, Async.class),
        name + " cannot be @Async, since the term is held only until it returns");
  }

  private Object intercept(MethodInvocation call) throws Throwable {
    Class<?> type = AopProxyUtils.ultimateTargetClass(call.getThis());
    String group = group(AopUtils.getMostSpecificMethod(call.getMethod(), type));
    leadership.getObject().runIfLeader(group, call);
    return null;
  }

  private String group(Method method) {
    LeaderOnly annotation = AnnotatedElementUtils.findMergedAnnotation(method, LeaderOnly.class);
    return placeholders.resolveStringValue(annotation.value());
  }
}
