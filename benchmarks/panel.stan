data {
  int n;
  array[n] int before, after;
  vector[n] gap, x;
  array[7] int source, goal;
}
parameters {
  vector[7] level, effect;
}
model {
  level ~ normal(-2, 1);
  effect ~ std_normal();
  for (i in 1:n) {
    matrix[4, 4] q = rep_matrix(0, 4, 4);
    vector[7] exposure = exp(level + effect * x[i]) * gap[i];
    for (k in 1:7) {
      q[source[k], goal[k]] = exposure[k];
      q[source[k], source[k]] -= exposure[k];
    }
    target += log(matrix_exp(q)[before[i], after[i]]);
  }
}
