//! The faces of a cubemap, in the order +x, -x, +y, -y, +z, -z.

/// For each face, the axis and the sign of its horizontal and of its vertical coordinate.
const MINOR_AXES: [[(usize, f64); 2]; 6] = [
    [(2, -1.0), (1, -1.0)],
    [(2, 1.0), (1, -1.0)],
    [(0, 1.0), (2, 1.0)],
    [(0, 1.0), (2, -1.0)],
    [(0, 1.0), (1, -1.0)],
    [(0, -1.0), (1, -1.0)],
];

#[derive(Clone, Copy)]
pub struct Face(pub usize);

impl Face {
    /// The face that a direction points at. In a tie, z beats y and y beats x.
    pub fn of(direction: [f64; 3]) -> Self {
        let [x, y, z] = direction.map(f64::abs);
        let axis = if z >= x && z >= y { 2 } else { usize::from(y >= x) };
        Self(2 * axis + usize::from(direction[axis] < 0.0))
    }

    fn major_axis(self) -> (usize, f64) {
        (self.0 / 2, if self.0.is_multiple_of(2) { 1.0 } else { -1.0 })
    }

    /// A vector's components across the face, down it, and out of it.
    fn local(self, vector: [f64; 3]) -> [f64; 3] {
        let [across, down] = MINOR_AXES[self.0];
        [across, down, self.major_axis()].map(|(axis, sign)| sign * vector[axis])
    }

    /// Where the direction meets the face, from 0 to 1.
    pub fn project(self, direction: [f64; 3]) -> [f64; 3] {
        let [s, t, major] = self.local(direction);
        [(s / major + 1.0) / 2.0, (t / major + 1.0) / 2.0, 0.0]
    }

    /// How fast [`Self::project`] changes when the direction changes at this rate.
    pub fn project_gradient(self, direction: [f64; 3], gradient: [f64; 3]) -> [f64; 3] {
        let [s, t, major] = self.local(direction);
        let [ds, dt, dmajor] = self.local(gradient);
        let quotient_rule =
            |minor: f64, dminor: f64| (dminor * major - minor * dmajor) / (2.0 * major * major);
        [quotient_rule(s, ds), quotient_rule(t, dt), 0.0]
    }

    /// The face and the texel that continue this face, one step beyond one of its edges.
    pub fn beyond_edge(self, texel: [i64; 2], size: u32) -> (Self, [i64; 2]) {
        let size = f64::from(size);
        let mut direction = [0.0; 3];
        for ((axis, sign), index) in MINOR_AXES[self.0].into_iter().zip(texel) {
            direction[axis] = sign * ((2 * index + 1) as f64 / size - 1.0);
        }
        let (axis, sign) = self.major_axis();
        direction[axis] = sign;
        let face = Self::of(direction);
        let [s, t, _] = face.project(direction);
        (face, [s, t].map(|coordinate| (coordinate * size) as i64))
    }
}
