"""Changes to rows before they are clustered: scaling, PCA and the reduction of sparse rows."""
