use tile_kernel::prelude::*;

macro_rules! wide {
    ($($name:ident)*) => {
        #[tile_kernel]
        fn kernel($($name: &Tensor<f32, 8>),*) {}
    };
}

wide!(
    a0 a1 a2 a3 a4 a5 a6 a7 a8 a9 aa ab ac ad ae af
    b0 b1 b2 b3 b4 b5 b6 b7 b8 b9 ba bb bc bd be bf
    c0 c1 c2 c3 c4 c5 c6 c7 c8 c9 ca cb cc cd ce cf
    d0 d1 d2 d3 d4 d5 d6 d7 d8 d9 da db dc dd de df
    e0 e1 e2 e3 e4 e5 e6 e7 e8 e9 ea eb ec ed ee ef
    g0 g1 g2 g3 g4 g5 g6 g7 g8 g9 ga gb gc gd ge gf
    h0 h1 h2 h3 h4 h5 h6 h7 h8 h9 ha hb hc hd he hf
    j0 j1 j2 j3 j4 j5 j6 j7 j8 j9 ja jb jc jd je jf
    k0 k1 k2 k3 k4 k5 k6 k7 k8 k9 ka kb kc kd ke kf
    l0 l1 l2 l3 l4 l5 l6 l7 l8 l9 la lb lc ld le lf
    m0 m1 m2 m3 m4 m5 m6 m7 m8 m9 ma mb mc md me mf
    n0 n1 n2 n3 n4 n5 n6 n7 n8 n9 na nb nc nd ne nf
    p0 p1 p2 p3 p4 p5 p6 p7 p8 p9 pa pb pc pd pe pf
    q0 q1 q2 q3 q4 q5 q6 q7 q8 q9 qa qb qc qd qe qf
    r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 ra rb rc rd re rf
    s0 s1 s2 s3 s4 s5 s6 s7 s8 s9 sa sb sc sd se sf
);

fn main() {}
