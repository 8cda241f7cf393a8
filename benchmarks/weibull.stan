// The hierarchical Weibull model, vectorised, with precomputed logs and sufficient statistics.
data {
  int n, m;
  matrix[n, 4] x;
  array[m] int who;
  vector[m] log_age;
  vector[n] events;
  real log_ages_at_events;
}
transformed data {
  real total_events = sum(events);
}
parameters {
  real<lower=0> shape;
  real log_scale;
  vector[4] beta;
  real<lower=0> sd;
  vector[n] z;
}
model {
  vector[n] eta = x * beta + sd * z - shape * log_scale;
  shape ~ lognormal(0, 0.5);
  log_scale ~ std_normal();
  beta ~ std_normal();
  sd ~ std_normal();
  z ~ std_normal();
  target += total_events * log(shape) + (shape - 1) * log_ages_at_events + dot_product(events, eta)
            - sum(exp(shape * log_age + eta[who]));
}
