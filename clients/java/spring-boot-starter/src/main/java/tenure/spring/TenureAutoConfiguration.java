package tenure.spring;

import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.health.autoconfigure.contributor.ConditionalOnEnabledHealthIndicator;
import org.springframework.boot.health.contributor.HealthIndicator;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.util.Assert;
import org.springframework.util.ClassUtils;
import tenure.client.TenureClient;

/** Gives an application its client, its {@link Leadership}, and a health indicator. */
@AutoConfiguration
@EnableConfigurationProperties(TenureProperties.class)
public class TenureAutoConfiguration {
  /** Spring closes it after every bean that was given it. */
  @Bean
  @ConditionalOnMissingBean
  TenureClient tenureClient(TenureProperties properties) {
    return properties.toBuilder().build();
  }

  @Bean
  Leadership tenureLeadership(
      TenureClient client, TenureProperties properties, ApplicationContext context) {
    Leadership leadership = new Leadership(client);
    if (!properties.roles().isEmpty()) {
      Assert.state(
          ClassUtils.isPresent(
              "org.springframework.integration.leader.Context", getClass().getClassLoader()),
          "tenure.roles needs Spring Integration: add spring-boot-starter-integration");
      properties.roles().forEach((role, group) -> Role.add(role, group, leadership, context));
    }
    return leadership;
  }

  @Bean
  static LeaderOnlyPostProcessor tenureLeaderOnlyPostProcessor(
      ObjectProvider<Leadership> leadership) {
    return new LeaderOnlyPostProcessor(leadership);
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(HealthIndicator.class)
  @ConditionalOnEnabledHealthIndicator("tenure")
  static class Health {
    @Bean
    @ConditionalOnMissingBean(name = "tenureHealthIndicator")
    HealthIndicator tenureHealthIndicator(TenureClient client, Leadership leadership) {
      return new TenureHealthIndicator(client, leadership);
    }
  }
}
